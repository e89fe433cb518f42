"""Asking the frontier for leases, and giving each to whoever it is for."""

from __future__ import annotations

import logging
from collections.abc import Callable

from .._native import Call, Lease, Reply
from . import _replies
from ._batches import Batches
from ._flight import Flight
from ._flights import Flights
from ._log import count
from ._queue import Queue
from ._record import Record, read_record
from ._robots import RobotsFetches
from ._run import Run
from ._tickets import Tickets

# Leases that lead to no request, after which the event loop gets a turn.
MOST_AT_ONCE = 256


class Leases:
    """`on_news` is run when it is worth asking again.

    Attributes:
        have_ended: When last asked, nothing was left that could be fetched within the longest wait.
    """

    def __init__(
        self,
        run: Run,
        queue: Queue,
        batches: Batches,
        flights: Flights,
        tickets: Tickets,
        robots: RobotsFetches,
        on_news: Callable[[], None],
    ) -> None:
        self._run, self._queue, self._batches, self._flights = run, queue, batches, flights
        self._tickets, self._robots, self._on_news = tickets, robots, on_news
        self._asking: Call[Lease | None] | None = None
        self.have_ended = False

    def next_page(self) -> Flight | None:
        """Serves tickets and robots.txt until there is a page for the engine."""
        for _ in range(MOST_AT_ONCE):
            lease = self._ask()
            if lease is None:
                return None
            record = self._serve_unless_a_page(lease)
            if record is None:
                continue
            if request := self._queue.take(record, lease.url):
                flight = Flight(request, record)
                self._flights.begin(flight, lease)
                return flight
            self._give_up(lease, "its request could not be had from the state")
        self._run.engine.wake()
        return None

    def serve_tickets(self) -> bool:
        """For when the engine takes no pages. Returns whether one came, and was given back.

        Tickets have the highest priority, so a page means that none of them is ready.
        """
        for _ in range(MOST_AT_ONCE):
            lease = self._ask()
            if lease is None:
                return False
            if (lease.is_robots and not self._tickets) or self._serve_unless_a_page(lease):
                lease.finish(Reply.fault("interrupted", "the engine is busy").without_request(), [], False)
                return True
        return False

    def _ask(self) -> Lease | None:
        call, self._asking = self._asking or self._run.frontier.next_lease(), None
        ended = self._run.calls.poll_or_report(call, self._on_news)
        self.have_ended = ended == (None,)
        if ended is None:
            self._asking = call
            return None
        return ended[0]

    def _serve_unless_a_page(self, lease: Lease) -> Record | None:
        if lease.is_robots:
            self._robots.start(lease)
            return None
        try:
            record = read_record(lease.url, lease.data)
        except ValueError as error:
            message = "The saved request for %s cannot be read, and is given up: %r"
            count(self._run.crawler, "unreadable", message, lease.url, error, level=logging.ERROR)
            self._give_up(lease, "its request could not be read")
            return None
        if record.receipt is not None:
            self._give_up(lease, "its host was forgotten while it was fetched")
        elif record.ticket is None:
            return record
        elif flight := self._tickets.grant(record, lease):
            self._flights.note_lease(flight)
            self._tickets.wake(record.id)
        else:
            self._give_up(lease, "nobody waits for this download any more")
        return None

    def _give_up(self, lease: Lease, why: str) -> None:
        # Whatever has been queued in its place is saved first.
        self._batches.after_saving(lambda: lease.finish(_replies.unsent(why), [], False))
