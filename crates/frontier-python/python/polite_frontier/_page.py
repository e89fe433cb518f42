"""What `crawl` yields."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Literal, TypedDict


class Usage(TypedDict):
    """Whether the site allows each use, or None if it does not say. `sources` has what said so, by use."""

    search: bool | None
    ai_input: bool | None
    ai_train: bool | None
    sources: dict[str, str | None]


@dataclass(frozen=True, slots=True)
class Link:
    """A link of a page. `followed` says whether it was given to the frontier."""

    url: str
    text: str
    rel: str | None
    followed: bool


@dataclass(frozen=True, slots=True)
class Page:
    """What became of one URL. It has every field of the command's line.

    Attributes:
        fate: It is "done" if there is an answer, whatever its `status`. Otherwise `error` says why not.
        headers: The response's, by their names in lower case. Repeated ones are joined by commas.
        body: The body, decompressed, and cut off at `max_body` if `truncated`.
        text: The body in the page's charset, or None if it is binary.
        markdown: Its main content, if `crawl` was given `text=True`. The line calls it `text`.
        links: All its links, if `crawl` was given `links=True`.
        redirect: Where it redirects to. The target comes as a page of its own.
        noindex: Whether the page asks not to be indexed.
        change: How the answer compares with the last one.
        row: The dict that it was given as. A row that redirects comes back on the page where that ends.
    """

    url: str
    kind: Literal["page", "sitemap", "requisite"]
    fate: Literal["done", "failed", "denied", "refused", "duplicate", "set_aside"]
    status: int | None
    error: str | None
    time: datetime
    elapsed: timedelta | None
    depth: int
    referrer: str | None
    headers: dict[str, str] = field(repr=False)
    body: bytes = field(repr=False)
    text: str | None = field(repr=False)
    truncated: bool
    title: str | None
    links: list[Link] = field(repr=False)
    redirect: str | None
    canonical: str | None
    noindex: bool
    change: Literal["new", "changed", "same", "gone"] | None
    duplicate_of: str | None
    row: dict[str, Any] | None
    last_status: int | None
    content_type: str | None
    size: int | None
    digest: str | None
    unchanged: bool
    nofollow: bool
    noarchive: bool
    nosnippet: bool
    noimageindex: bool
    max_snippet: int | None
    unavailable_after: datetime | None
    noindex_ranges: list[tuple[int, int]] = field(repr=False)
    content_signal: str | None
    content_usage: str | None
    usage: Usage
    withheld: bool
    file: str | None
    markdown: str | None = field(repr=False)
    language: str | None
    author: str | None
    published: str | None

    @property
    def input(self) -> dict[str, Any] | None:
        """`row`, by the name that the command's line has for it."""
        return self.row


def _time(text: str) -> datetime:
    return datetime.fromisoformat(re.sub(r"\.\d+", _as_microseconds, text).replace("Z", "+00:00"))


def _as_microseconds(fraction: re.Match[str]) -> str:
    """Python 3.10 reads only 3 or 6 digits."""
    return fraction[0].ljust(7, "0")[:7]


def page_of(fields: dict[str, Any]) -> Page:
    line = {"language": None, "author": None, "published": None} | json.loads(fields["line"])
    headers: dict[str, str] = {}
    for name, value in fields["headers"]:
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    del line["input"]
    line.update(
        markdown=line.get("text"),
        text=fields["text"],
        body=fields["body"],
        headers=headers,
        row=json.loads(fields["row"]) if fields["row"] else None,
        time=_time(line["time"]),
        unavailable_after=line["unavailable_after"] and _time(line["unavailable_after"]),
        elapsed=None if line["elapsed"] is None else timedelta(seconds=line["elapsed"]),
        links=[Link(**link) for link in line.get("links", ())],
        noindex_ranges=[(start, end) for start, end in line["noindex_ranges"]],
    )
    return Page(**line)
