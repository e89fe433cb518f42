"""Looking after tickets while any is out. The engine may ask for nothing just because it waits for them."""

from __future__ import annotations

import time

from scrapy.utils.asyncio import call_later

from ._flights import STUCK_AFTER, Flights
from ._leases import Leases
from ._robots import RobotsFetches
from ._run import Run
from ._tickets import Tickets

# In seconds.
SERVE_EVERY = 0.05
REVIEW_EVERY = 1.0


class TicketTimer:
    def __init__(
        self, run: Run, leases: Leases, flights: Flights, tickets: Tickets, robots: RobotsFetches
    ) -> None:
        self._run, self._leases, self._flights = run, leases, flights
        self._tickets, self._robots = tickets, robots
        self._is_running = False
        # A page has just been given back, and would come again at once.
        self._is_resting = False
        self._reviewed_at = 0.0

    def start(self) -> None:
        if not self._is_running:
            self._is_running, self._reviewed_at = True, time.monotonic()
            call_later(0, self._tick)

    def serve_now(self) -> None:
        if self._tickets and not self._is_resting and not self._run.engine.takes_requests():
            self._is_resting = self._leases.serve_tickets()

    def _tick(self) -> None:
        self._is_resting = False
        self._is_running = bool(self._tickets)
        if not self._is_running:
            return
        call_later(SERVE_EVERY, self._tick)
        self.serve_now()
        self._flights.free_stuck_leases()
        if time.monotonic() - self._reviewed_at >= REVIEW_EVERY:
            self._reviewed_at = time.monotonic()
            self._tickets.review()
            why = (
                "a middleware is holding up its host's robots.txt; let requests with dont_obey_robotstxt pass"
            )
            for host in self._robots.hosts_held_up(5 * STUCK_AFTER):
                self._tickets.refuse_host(host, "robots_held_up", why)
