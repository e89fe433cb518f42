"""What `crawl` yields."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone
from typing import Any, Literal


@dataclass(frozen=True, slots=True)
class Link:
    """A link of a page. `followed` says whether it was given to the frontier."""

    url: str
    text: str
    rel: str | None
    followed: bool


@dataclass(frozen=True, slots=True)
class Page:
    """What became of one URL.

    Attributes:
        fate: It is "done" if there is an answer, whatever its `status`. Otherwise `error` says why not.
        headers: The response's, by their names in lower case. Repeated ones are joined by commas.
        body: The body, decompressed, and cut off at `max_body` if `truncated`.
        text: The body in the page's charset, or None if it is binary.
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


def page_of(fields: dict[str, Any]) -> Page:
    headers: dict[str, str] = {}
    for name, value in fields["headers"]:
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    fields.update(
        headers=headers,
        time=datetime.fromtimestamp(fields["time"], timezone.utc),
        links=[Link(*link) for link in fields["links"]],
        row=json.loads(fields["row"]) if fields["row"] else None,
    )
    return Page(**fields)
