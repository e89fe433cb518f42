"""Asking the frontier for the leases of its queue."""

from __future__ import annotations

import logging

from .._native import Call, Lease
from . import _replies
from ._batches import Batches
from ._flight import Flight
from ._flights import Flights
from ._log import count
from ._queue import Queue
from ._record import read_record
from ._robots import RobotsFetches
from ._run import Run

# Leases that lead to no request, after which the event loop gets a turn.
MOST_AT_ONCE = 256


class Leases:
    """The engine is woken when it is worth asking again.

    Attributes:
        have_ended: When last asked, nothing was left that could be fetched within the longest wait.
    """

    def __init__(
        self, run: Run, queue: Queue, batches: Batches, flights: Flights, robots: RobotsFetches
    ) -> None:
        self._run, self._queue, self._batches = run, queue, batches
        self._flights, self._robots = flights, robots
        self._asking: Call[Lease | None] | None = None
        self.have_ended = False

    def next_page(self) -> Flight | None:
        """Serves robots.txt until there is a page for the engine."""
        for _ in range(MOST_AT_ONCE):
            lease = self._ask()
            if lease is None:
                return None
            if lease.is_robots:
                self._robots.start(lease)
            elif flight := self._flight_of(lease):
                self._flights.begin(flight, lease)
                return flight
            else:
                self._give_up(lease)
        self._run.engine.wake()
        return None

    def _ask(self) -> Lease | None:
        call, self._asking = self._asking or self._run.frontier.next_lease(), None
        ended = self._run.calls.poll_or_report(call, self._run.engine.wake)
        self.have_ended = ended == (None,)
        if ended is None:
            self._asking = call
            return None
        return ended[0]

    def _flight_of(self, lease: Lease) -> Flight | None:
        try:
            record = read_record(lease.url, lease.data)
        except ValueError as error:
            message = "The saved request for %s cannot be read, and is given up: %r"
            count(self._run.crawler, "unreadable", message, lease.url, error, level=logging.ERROR)
            return None
        request = self._queue.take(record, lease.url)
        return Flight(request, record) if request else None

    def _give_up(self, lease: Lease) -> None:
        # Whatever has been queued in its place is saved first.
        reply = _replies.unsent("its request could not be had from the state")
        self._batches.after_saving(lambda: lease.finish(reply, [], False))
