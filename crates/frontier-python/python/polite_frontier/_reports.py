"""What the frontier says about a crawl, a host and a URL. The names are those of the command's `--json`."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Fate: TypeAlias = Literal["queued", "done", "denied", "failed", "folded", "set_aside"]
Report = TypeVar("Report", bound="DataclassInstance")


@dataclass(frozen=True, slots=True)
class Added:
    """What became of the URLs given to `Frontier.add`.

    Attributes:
        forwarded: Saved for another process on the same database, which tells new from duplicate.
        refused: The position in the input, from 0, of each URL that was refused, and why.
    """

    new: int
    duplicate: int
    forwarded: int
    refused: list[tuple[int, str]]


@dataclass(frozen=True, slots=True)
class _Counts:
    queued: int
    done: int
    denied: int
    failed: int
    folded: int
    set_aside: int


@dataclass(frozen=True, slots=True)
class Stats(_Counts):
    """A whole crawl: its URLs by fate, and its hosts.

    Attributes:
        waiting: Hosts that rest between requests, or whose URLs are not yet due.
        paused: Hosts held by an embargo, a `Retry-After`, a back-off or an operator.
        unsorted: Links that are saved for hosts that are not in memory, and may be new or duplicates.
        time_left: The least time that the queued URLs will take.
    """

    hosts: int
    waiting: int
    paused: int
    unsorted: int
    time_left: timedelta


@dataclass(frozen=True, slots=True)
class HostReport(_Counts):
    """One host name: its URLs by fate, and its pace.

    Attributes:
        delay_source: Whose wish the delay is: "own", "slow_host", "robots", "site" or "operator".
        hold: What holds it back, such as "delay", "retry_after", "embargo" or "operator".
        next_fetch: When its next page may be fetched, or None if that depends on more than time.
    """

    host: str
    delay: timedelta
    delay_source: str
    in_flight: bool
    hold: str | None
    paused: bool
    next_fetch: datetime | None


@dataclass(frozen=True, slots=True)
class UrlReport:
    """One URL of `Frontier.urls`.

    Attributes:
        time: When it met its fate or, if it is queued, its not-before time.
        error: Why its last try failed, or why it was set aside.
        tries: How many tries have failed.
    """

    url: str
    fate: Fate
    time: datetime | None
    status: int | None
    error: str | None
    tries: int
    depth: int
    priority: int


@dataclass(frozen=True, slots=True)
class Explanation:
    """Why a URL was, will be or will not be fetched. Print it to get what `frontier explain` prints.

    Attributes:
        allowed: What robots.txt says of it, or None if that has not been read.
        rule_line: The number of the deciding line, whose text is `rule`.
    """

    url: str
    fate: Fate | Literal["unknown", "leased"]
    time: datetime | None
    status: int | None
    error: str | None
    tries: int
    allowed: bool | None
    rule_line: int | None
    rule: str | None
    host: HostReport | None
    robots_txt: str | None = field(repr=False)
    _text: str = field(repr=False)

    def __str__(self) -> str:
        return self._text.rstrip()


def _build(kind: type[Report], data: dict[str, Any], **converted: object) -> Report:
    values = data | converted
    return kind(**{it.name: values[it.name] for it in fields(kind)})


def _time(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text.replace("Z", "+00:00")) if text else None


def _length(seconds: float) -> timedelta:
    # A site can ask for a delay that no `timedelta` holds.
    return timedelta(seconds=seconds) if seconds < timedelta.max.total_seconds() else timedelta.max


def stats_of(data: dict[str, Any]) -> Stats:
    return _build(Stats, data, time_left=_length(data["seconds_left"]))


def host_of(data: dict[str, Any]) -> HostReport:
    return _build(HostReport, data, delay=_length(data["delay"]), next_fetch=_time(data["next_fetch"]))


def url_of(data: dict[str, Any]) -> UrlReport:
    return _build(UrlReport, data, time=_time(data["time"]))


def explanation_of(data: dict[str, Any], text: str) -> Explanation:
    host = host_of(data["host"]) if data["host"] else None
    return _build(Explanation, data, time=_time(data["time"]), host=host, _text=text)
