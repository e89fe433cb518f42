"""Turns for the requests that skip the scheduler, such as those of the media pipelines.

Such a request waits just before the network, while a *ticket* stands for it in the frontier: its URL, as a variant
with the highest priority. Tickets are not tracked, since a saved notice would wait behind the receipt of the very
page whose item waits for the ticket.
"""

from __future__ import annotations

import json
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timezone
from functools import partial
from urllib.parse import urlsplit

from scrapy.exceptions import IgnoreRequest
from scrapy.utils.defer import maybe_deferred_to_future
from twisted.internet.defer import Deferred

from .. import _native
from .._errors import InvalidInputError
from .._reports import host_of
from ._batches import Admission, Batches
from ._flight import Flight
from ._log import count
from ._record import TICKET_PRIORITY, Record, new_id
from ._run import Run


@dataclass(eq=False)
class _Ticket:
    record: Record
    flight: Flight
    host: str
    issued_at: float = field(default_factory=time.monotonic)
    turn: Deferred[None] | None = None
    error: Exception | None = None


class Tickets:
    def __init__(self, run: Run, batches: Batches, on_issue: Callable[[], None]) -> None:
        self._run, self._batches, self._on_issue = run, batches, on_issue
        self._tickets: dict[int, _Ticket] = {}

    def __len__(self) -> int:
        return len(self._tickets)

    def issue(self, flight: Flight) -> None:
        try:
            url = _native.normal_url(flight.request.url)
        except InvalidInputError as error:
            raise IgnoreRequest(f"The URL cannot be crawled: {error}") from None
        flight.ticket = new_id()
        record = Record(url, flight.ticket, TICKET_PRIORITY, variant=flight.ticket, ticket=self._run.id)
        ticket = self._tickets[record.id] = _Ticket(record, flight, urlsplit(url).hostname or "")
        self._queue(ticket)
        self._on_issue()

    async def wait(self, flight: Flight) -> None:
        """Returns once the flight has a lease, and raises if it will get none."""
        ticket = self._tickets[flight.ticket or 0]
        if flight.lease is None and ticket.error is None:
            ticket.turn = Deferred()
            with self._run.engine.not_counted(flight.request):
                await maybe_deferred_to_future(ticket.turn)
        if ticket.error is not None:
            raise ticket.error

    def grant(self, record: Record, lease: _native.Lease) -> Flight | None:
        """None if nobody waits for it any more."""
        ticket = self._tickets.get(record.id)
        if ticket is None or ticket.error is not None:
            return None
        ticket.flight.hold(lease)
        return ticket.flight

    def wake(self, ticket_id: int) -> None:
        ticket = self._tickets.get(ticket_id)
        if ticket is not None and ticket.turn is not None:
            turn, ticket.turn = ticket.turn, None
            # A waiter that was cancelled has been called already.
            if not turn.called:
                turn.callback(None)

    def refuse(self, ticket_id: int, error: Exception) -> None:
        ticket = self._tickets.get(ticket_id)
        if ticket is not None and ticket.flight.lease is None:
            ticket.error = error
            self.wake(ticket_id)

    def refuse_host(self, host: str, name: str, why: str) -> None:
        """`name` is that of the count."""
        for ticket in self._waiting():
            if ticket.host == host.strip("[]"):
                count(self._run.crawler, name, "%s is not fetched: %s", ticket.flight.request, why)
                self.refuse(ticket.record.id, IgnoreRequest(why))

    def refuse_all(self, error: Exception) -> None:
        for ticket in self._waiting():
            self.refuse(ticket.record.id, error)

    def drop(self, flight: Flight) -> None:
        self._tickets.pop(flight.ticket or 0, None)
        flight.ticket = None

    def review(self) -> None:
        """Refuses those that would wait for too long, or for ever."""
        oldest_by_host = {ticket.host: ticket for ticket in reversed(self._waiting())}
        for ticket in oldest_by_host.values():
            self._run.calls.watch(
                self._run.frontier.host(ticket.record.url), partial(self._review_host, ticket)
            )
            if self._run.frontier.is_cluster:
                # Its host may have moved to another process, which takes the ticket for a stale one.
                self._queue(ticket)

    def _waiting(self) -> list[_Ticket]:
        return [it for it in self._tickets.values() if it.flight.lease is None and it.error is None]

    def _review_host(self, oldest: _Ticket, report: str | None) -> None:
        host = host_of(json.loads(report)) if report else None
        if host is None or host.queued == 0:
            # An operator has had the host forgotten.
            if oldest.record.id in self._tickets and oldest.flight.lease is None:
                self._queue(oldest)
            return
        if host.hold is None:
            return
        if host.next_fetch is None:
            wait = time.monotonic() - oldest.issued_at
        else:
            wait = (host.next_fetch - datetime.now(timezone.utc)).total_seconds()
        if wait > self._run.max_wait:
            why = f"its host is held ({host.hold}) for longer than POLITE_FRONTIER_MAX_WAIT"
            self.refuse_host(oldest.host, "waited_too_long", why)

    def _queue(self, ticket: _Ticket) -> None:
        self._batches.add(ticket.record.entry(track=None, again=True), partial(self._admitted, ticket))

    def _admitted(self, ticket: _Ticket, admission: Admission) -> None:
        if admission == "forwarded":
            why = "it skips the scheduler, and only the process that owns its host can pace it"
            self.refuse_host(ticket.host, "foreign_host", why)
