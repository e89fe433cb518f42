"""URLs to queue."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import KW_ONLY, dataclass
from datetime import datetime
from itertools import islice
from typing import NamedTuple

from ._errors import InvalidInputError

# One commit covers this many URLs of a long input at most, which bounds the memory that `add` takes.
BATCH = 20_000


@dataclass(frozen=True, slots=True)
class Request:
    """A URL, with what rides on it. A plain string will do wherever nothing does.

    Attributes:
        priority: From -128 to 127; higher goes first.
        depth: By default 0 for an added URL, and one more than its page for a link.
        not_before: The URL is not leased before this time.
        data: Up to 64 KiB of your own, which come back on its lease.
        again: Queues the URL even if it has been finished before.
    """

    url: str
    _: KW_ONLY
    priority: int = 0
    depth: int | None = None
    not_before: datetime | None = None
    data: bytes = b""
    again: bool = False

    def __post_init__(self) -> None:
        for name, kinds in _KINDS.items():
            if not isinstance(value := getattr(self, name), kinds):
                raise TypeError(f"{name} must be {kinds[0].__name__}, not {type(value).__name__}")
        if not -128 <= self.priority <= 127:
            raise InvalidInputError("priority must be from -128 to 127")
        if not 0 <= (self.depth or 0) < 2**32:
            raise InvalidInputError(f"depth must be from 0 to {2**32 - 1}")


_KINDS: dict[str, tuple[type, ...]] = {
    "url": (str,),
    "priority": (int,),
    "depth": (int, type(None)),
    "not_before": (datetime, type(None)),
    "data": (bytes,),
    "again": (bool,),
}


class Entry(NamedTuple):
    """A request as the native module takes it. `track` and `variant` are those of the Rust type."""

    url: str
    priority: int = 0
    depth: int | None = None
    not_before: float | None = None
    data: bytes = b""
    again: bool = False
    track: int | None = None
    variant: int | None = None


def _entry(request: Request) -> Entry:
    if not isinstance(request, Request):
        raise TypeError(f"a URL must be a str or a polite_frontier.Request, not {type(request).__name__}")
    not_before = request.not_before.timestamp() if request.not_before else None
    return Entry(request.url, request.priority, request.depth, not_before, request.data, request.again)


def _each(urls: str | Request | Iterable[str | Request]) -> Iterable[str | Request]:
    return [urls] if isinstance(urls, str | Request) else urls


def entries(urls: str | Request | Iterable[str | Request]) -> list[str | Entry]:
    return [url if isinstance(url, str) else _entry(url) for url in _each(urls)]


def batches(urls: str | Request | Iterable[str | Request]) -> Iterator[list[str | Entry]]:
    rest = iter(_each(urls))
    while batch := entries(islice(rest, BATCH)):
        yield batch
