"""One request, from the moment that we hand it to the engine or first see it, until the engine is through."""

from __future__ import annotations

import time
from dataclasses import dataclass, field

from scrapy import Request
from scrapy.utils.httpobj import urlparse_cached

from .._native import Lease, Notice, Reply
from ._record import Record


def is_http(request: Request) -> bool:
    return urlparse_cached(request).scheme in ("http", "https")


@dataclass(eq=False)
class Flight:
    """Without a `record` it did not come out of the frontier.

    Attributes:
        lease: Permission to send it, until that is given back.
        leased_url: The request's URL when the lease was matched to it.
        error: It is not to be sent, and its errback gets this.
        notice: The saved notice that `error` comes from.
        parent: For a request that the frontier cannot hold, the page that must stay open until it is done.
        open_children: How many such requests it is the parent of.
        reply: What came of the request, as soon as that is known.
        ticket: The id of the ticket that it waits for, or was sent under.
        has_receipt: Its lease has ended, and a receipt stands for it.
        is_retried: The frontier has queued it for another try.
        is_through: The engine is through with it.
        since: When it got its lease, or its reply.
    """

    request: Request
    record: Record | None = None
    lease: Lease | None = None
    leased_url: str = ""
    error: Exception | None = None
    notice: Notice | None = None
    parent: Flight | None = None
    open_children: int = 0
    is_sent: bool = False
    reply: Reply | None = None
    ticket: int | None = None
    has_receipt: bool = False
    is_retried: bool = False
    is_through: bool = False
    since: float = field(default_factory=time.monotonic)

    def nearest_record(self) -> Record | None:
        flight: Flight | None = self
        while flight is not None and flight.record is None:
            flight = flight.parent
        return flight.record if flight else None

    def hold(self, lease: Lease) -> None:
        self.lease, self.leased_url, self.since = lease, self.request.url, time.monotonic()
        self.is_sent, self.reply = False, None
