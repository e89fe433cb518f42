"""Scrapy's scheduler. It wires the add-on's parts together."""

from __future__ import annotations

import time
from collections import deque
from weakref import WeakKeyDictionary

from scrapy import Request, Spider
from scrapy.core.scheduler import BaseScheduler
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest
from scrapy.utils.asyncio import sleep
from scrapy.utils.defer import deferred_from_coro, ensure_awaitable
from scrapy.utils.httpobj import urlparse_cached
from twisted.internet.defer import Deferred

from .._errors import FrontierError
from .._frontier import Frontier
from ._batches import Batches
from ._calls import Calls
from ._duplicates import Duplicates
from ._engine import Engine
from ._feeds import warn_of_fragile_feeds
from ._flight import Flight, is_http
from ._flights import Flights
from ._leases import Leases
from ._log import count, logger
from ._notices import Notices
from ._queue import Queue
from ._receipts import Receipts
from ._robots import RobotsFetches
from ._run import Run
from ._settings import open_frontier
from ._ticket_timer import TicketTimer
from ._tickets import Tickets

# A close waits this many seconds for the next receipt. One that has moved to another process never comes.
WAIT_FOR_A_RECEIPT = 1.0
WAIT_FOR_THE_STORE = 30.0
LOCAL_SCHEMES = ("data", "file")


class Scheduler(BaseScheduler):
    """It can be used only once it is open."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        # Flights that need no lease: those on their way to an errback, and those that are not HTTP.
        self._ready: deque[Flight] = deque()
        # Each request that a callback has just yielded, and the request of that callback.
        self.parents: WeakKeyDictionary[Request, Request] = WeakKeyDictionary()
        self._is_open = self._is_closing = self._has_failed = False

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Scheduler:
        return cls(crawler)

    def open(self, spider: Spider) -> Deferred[None] | None:
        self._duplicates = duplicates = Duplicates(self._crawler, spider)
        engine, opened = Engine(self._crawler), open_frontier(self._crawler.settings)
        if opened.is_durable:
            warn_of_fragile_feeds(self._crawler.settings)
        calls = Calls(self._fail)
        self._run = run = Run(
            self._crawler, engine, calls, opened.frontier, opened.is_durable, opened.max_wait
        )
        self._batches = batches = Batches(run)
        self._queue = queue = Queue(run, spider, batches, duplicates, self._refuse)
        self._receipts, self._tickets = Receipts(run), Tickets(run, batches, self._on_ticket)
        self.robots = RobotsFetches(run)
        self.flights = Flights(run, queue, batches, self._receipts, self._tickets)
        self._leases = Leases(run, queue, batches, self.flights, self._tickets, self.robots, self._on_news)
        self._notices = Notices(run, queue, batches, duplicates, self._receipts, self._tickets, self._deliver)
        self._ticket_timer = TicketTimer(run, self._leases, self.flights, self._tickets, self.robots)
        self._is_open = True

        engine.on_done(self.flights.engine_is_through)
        engine.stop_silent_retries()
        self._notices.take_all()
        return duplicates.custom.open() if duplicates.custom else None

    def enqueue_request(self, request: Request) -> bool:
        flight = self.flights.get(request)
        if flight is not None and flight.is_retried:
            # The frontier has it already, unless it is sent under a ticket.
            if flight.ticket is not None:
                self._ready.append(flight)
            return True
        if not request.dont_filter and self._duplicates.is_known(request):
            self._duplicates.report(request)
            return False

        self._crawler.stats.inc_value("scheduler/enqueued")
        parent = self._parent_of(request) if self._run.is_durable else None
        if is_http(request):
            self._queue.push(request, parent.nearest_record() if parent else None)
            return True
        if urlparse_cached(request).scheme not in LOCAL_SCHEMES:
            count(
                self._crawler,
                "not_http",
                "%s is not HTTP, so the frontier neither gates nor paces it",
                request,
            )
        if parent is not None:
            parent.open_children += 1
        self._ready.append(Flight(request.copy(), parent=parent))
        return True

    def _parent_of(self, request: Request) -> Flight | None:
        if parent := self.parents.pop(request, None):
            return self.flights.get(parent)
        earlier_urls = request.meta.get("redirect_urls")
        return self.flights.redirected_from(earlier_urls[-1]) if earlier_urls else None

    def next_request(self) -> Request | None:
        flight: Flight | None
        if self._ready:
            flight = self._ready.popleft()
            self.flights.begin(flight)
        else:
            flight = self._leases.next_page()
        if flight is None:
            return None
        self._crawler.stats.inc_value("scheduler/dequeued")
        return flight.request

    def has_pending_requests(self) -> bool:
        if (
            self._ready
            or self._batches.is_busy
            or self._tickets
            or self.robots
            or not self._leases.have_ended
        ):
            return True
        if not self._run.is_durable:
            # No later run will fetch what is left.
            why = "its host cannot be fetched within POLITE_FRONTIER_MAX_WAIT"
            for request in self._queue.take_all_kept():
                count(self._crawler, "waited_too_long", "%s is not fetched: %s", request, why)
                self._refuse(request, IgnoreRequest(why))
        return bool(self._ready)

    def _refuse(self, request: Request, error: Exception) -> None:
        self._deliver(Flight(request, error=error))

    def _deliver(self, flight: Flight) -> None:
        if not self._is_closing:
            self._ready.append(flight)
            self._run.engine.wake()
        elif flight.notice is not None and flight.record is not None:
            # Its errback must wait for the next run, and its notice must not hold up the receipts behind it.
            self._queue.push_again(flight.record)
            self._batches.after_saving(flight.notice.acknowledge)

    def _fail(self, error: FrontierError) -> None:
        if not self._has_failed:
            self._has_failed = True
            logger.error("The crawl cannot go on, and the same command resumes it: %s", error)
            self._tickets.refuse_all(error)
            if not self._is_closing:
                deferred_from_coro(self._crawler.engine.close_spider_async(reason="frontier_failed"))

    async def before_sending(self, request: Request) -> None:
        if self._has_failed or not self._is_open:
            raise IgnoreRequest("The frontier is closed")
        await self.flights.before_sending(request)

    def _on_news(self) -> None:
        self._run.engine.wake()
        self._ticket_timer.serve_now()

    def _on_ticket(self) -> None:
        self._ticket_timer.start()

    # The end of a run.

    def close(self, reason: str) -> Deferred[None] | None:
        return deferred_from_coro(self._close(reason)) if self._is_open else None

    async def _close(self, reason: str) -> None:
        self._is_closing = True
        try:
            while self._ready:
                self._deliver(self._ready.popleft())
            await self._wait_until_saved()
            self._report_what_is_left()
        finally:
            self._is_open = False
            self._run.calls.close()
            Frontier._around(self._run.frontier).close()
        if self._duplicates.custom:
            await ensure_awaitable(self._duplicates.custom.close(reason))

    async def _wait_until_saved(self) -> None:
        """Notices flow only while leases are asked for, and each receipt that is left would repeat a page."""
        awaited, since = self._receipts.awaited, time.monotonic()
        while not self._has_failed and (self._batches.is_busy or self._receipts.awaited):
            if self._receipts.awaited != awaited:
                awaited, since = self._receipts.awaited, time.monotonic()
            if time.monotonic() - since > (
                WAIT_FOR_THE_STORE if self._batches.is_busy else WAIT_FOR_A_RECEIPT
            ):
                break
            self._leases.serve_tickets()
            await sleep(0.005)
        if not self._has_failed:
            self.flights.settle_all()

    def _report_what_is_left(self) -> None:
        if self._has_failed:
            return
        stats = Frontier._around(self._run.frontier).stats()
        self._crawler.stats.set_value("polite_frontier/queued", stats.queued)
        if stats.queued > 0 and self._run.is_durable:
            message = "%d requests stay queued, and %d hosts are paused; the same command resumes the crawl"
            logger.warning(message, stats.queued, stats.paused)
        elif stats.queued > 0:
            logger.warning(
                "%d requests were not fetched; set JOBDIR to be able to resume a crawl", stats.queued
            )
