"""One request, from the moment that we hand it to the engine or first see it, until the engine is through."""

from __future__ import annotations

import time
from dataclasses import dataclass, field

from scrapy import Request
from scrapy.utils.httpobj import urlparse_cached

from .._native import Lease, Notice, Reply, Unsettled
from ._record import Record


def is_http(request: Request) -> bool:
    return urlparse_cached(request).scheme in ("http", "https")


@dataclass(eq=False)
class Flight:
    """Without a `record` it did not come out of the frontier's queue.

    Attributes:
        lease: Permission to send it, until its request has ended.
        leased_url: The request's URL when the lease was matched to it.
        is_turn: The lease is that of a turn, so the frontier will not try it again.
        reply: What came of the request, as soon as that is known.
        page: Its page, from the end of the request until it is settled.
        error: It is not to be sent, and its errback gets this.
        notice: The saved notice that `error` comes from.
        parent: For a request that the frontier does not hold, the page that must stay open until it is done.
        open_children: How many such requests it is the parent of.
        is_through: The engine is through with it.
        since: When it got its lease, or its reply.
    """

    request: Request
    record: Record | None = None
    lease: Lease | None = None
    leased_url: str = ""
    is_turn: bool = False
    is_sent: bool = False
    reply: Reply | None = None
    page: Unsettled | None = None
    error: Exception | None = None
    notice: Notice | None = None
    parent: Flight | None = None
    open_children: int = 0
    is_through: bool = False
    since: float = field(default_factory=time.monotonic)

    def nearest_queued(self) -> Flight | None:
        """Itself or its parent, whichever has come out of the queue."""
        return self if self.record else self.parent

    def send(self, request: Request) -> None:
        """Notes that `request` goes to the network now, and signs it if there is a key."""
        self.is_sent = True
        request.headers.update(self.lease.signature_headers() if self.lease else ())

    def hold(self, lease: Lease, *, is_turn: bool) -> None:
        self.lease, self.leased_url, self.is_turn = lease, self.request.url, is_turn
        self.is_sent, self.reply, self.since = False, None, time.monotonic()
