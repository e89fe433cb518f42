"""Scrapy's scheduler. It wires the add-on's parts together."""

from __future__ import annotations

import time
from collections import deque
from functools import partial
from weakref import WeakKeyDictionary

from scrapy import Request, Spider
from scrapy.core.scheduler import BaseScheduler
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest
from scrapy.extensions.feedexport import FeedExporter
from scrapy.utils.asyncio import sleep
from scrapy.utils.defer import deferred_from_coro, ensure_awaitable
from scrapy.utils.httpobj import urlparse_cached
from twisted.internet.defer import Deferred

from .._frontier import Frontier
from ._batches import Batches
from ._cache import Cache
from ._calls import Calls
from ._checkpoints import Checkpoints
from ._duplicates import Duplicates
from ._engine import Engine
from ._feeds import Feeds
from ._flight import Flight, is_http
from ._flights import Flights
from ._leases import Leases
from ._log import count, logger
from ._lookups import Lookups
from ._notices import Notices
from ._queue import Queue
from ._robots import RobotsFetches
from ._routes import Routes
from ._run import Run
from ._secrets import Secrets
from ._settings import Opened, open_frontier
from ._turns import Turns

# In seconds.
WAIT_FOR_THE_STORE = 30.0
LOCAL_SCHEMES = ("data", "file")


class Scheduler(BaseScheduler):
    """It can be used only once it is open."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        # Flights that need no lease: those on their way to an errback, those that are not HTTP, and those in the cache.
        self._ready: deque[Flight] = deque()
        # Each request that a callback has just yielded, and the request of that callback.
        self.parents: WeakKeyDictionary[Request, Request] = WeakKeyDictionary()
        self.secrets = Secrets()
        self._is_open = self._is_closing = self._has_failed = False

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Scheduler:
        return cls(crawler)

    def open(self, spider: Spider) -> Deferred[None] | None:
        crawler = self._crawler
        # First, since a duplicate filter may put a file into a folder that must be empty for a new crawl.
        engine, opened = Engine(crawler), open_frontier(crawler.settings, spider.name)
        try:
            self._duplicates = duplicates = Duplicates(crawler, spider)
            feeds = self._keep_feeds_safe(spider, opened)
        except BaseException:
            Frontier._around(opened.frontier).close()
            raise
        lookups = Lookups(crawler.settings, opened.frontier, opened.folder, opened.is_new)
        self._run = run = Run(
            crawler, engine, Calls(self._fail), opened.frontier, bool(opened.folder), lookups
        )
        self._batches = batches = Batches(run)
        self._queue = queue = Queue(run, spider, batches, duplicates, self._refuse)
        self._routes, self._cache = Routes(run), Cache(crawler, spider)
        self._checkpoints = Checkpoints(run, spider, feeds, self._fail)
        self.robots = RobotsFetches(run, self._routes)
        self.flights = Flights(run, queue, batches, self._checkpoints, Turns(run, self._routes, self.robots))
        self._leases = Leases(run, queue, batches, self.flights, self.robots)
        self._notices = Notices(run, queue, batches, duplicates, self._deliver)
        self._is_open = True
        engine.on_done(self.flights.engine_is_through)
        engine.stop_silent_retries()
        self._notices.take_all()
        return duplicates.custom.open() if duplicates.custom else None

    def _keep_feeds_safe(self, spider: Spider, opened: Opened) -> Feeds | None:
        exporter = self._crawler.get_extension(FeedExporter)
        if exporter is None or opened.folder is None:
            return None
        return Feeds(self._crawler, exporter, spider, opened.folder, opened.is_new)

    def enqueue_request(self, request: Request) -> bool:
        if self.flights.is_queued_already(request):
            return True
        flight = self._parent_of(request) if self._run.is_durable else None
        parent = flight.nearest_queued() if flight else None
        record = parent.record if parent else None
        is_queued = is_http(request) and not self._cache.will_answer(request)
        may_be_lost = partial(self._queue.may_be_lost, request, record)
        if not request.dont_filter and self._duplicates.is_known(
            request, is_queued=is_queued, may_be_lost=may_be_lost
        ):
            self._duplicates.report(request)
            return False
        self._crawler.stats.inc_value("scheduler/enqueued")
        if is_queued:
            self._routes.note(request)
            self._queue.push(request, record)
        else:
            self._pass_by_the_queue(request, parent)
        return True

    def _pass_by_the_queue(self, request: Request, parent: Flight | None) -> None:
        if not is_http(request) and urlparse_cached(request).scheme not in LOCAL_SCHEMES:
            count(
                self._crawler,
                "not_http",
                "%s is not HTTP, so the frontier neither gates nor paces it",
                request,
            )
        if parent is not None:
            parent.open_children += 1
        self._ready.append(Flight(request.copy(), parent=parent))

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
        if self._ready or self._batches.is_busy or self.robots or not self._leases.have_ended:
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
        """If the spider is closing, the notice of the flight comes again in the next run."""
        if not self._is_closing:
            self._ready.append(flight)
            self._run.engine.wake()

    def _fail(self, error: Exception) -> None:
        if not self._has_failed:
            self._has_failed = True
            logger.error("The crawl cannot go on, and the same command resumes it: %s", error)
            if not self._is_closing:
                deferred_from_coro(self._crawler.engine.close_spider_async(reason="frontier_failed"))

    async def before_sending(self, request: Request) -> None:
        if self._has_failed or not self._is_open:
            raise IgnoreRequest("The frontier is closed")
        await self.flights.before_sending(request)

    # The end of a run.

    def close(self, reason: str) -> Deferred[None] | None:
        return deferred_from_coro(self._close(reason)) if self._is_open else None

    async def _close(self, reason: str) -> None:
        self._is_closing, give_up_at = True, time.monotonic() + WAIT_FOR_THE_STORE
        try:
            while self._batches.is_busy and not self._has_failed and time.monotonic() < give_up_at:
                await sleep(0.005)
            self._checkpoints.make()
            self._report_what_is_left()
        finally:
            self._is_open = False
            self._run.calls.close()
            Frontier._around(self._run.frontier).close()
        if self._duplicates.custom:
            await ensure_awaitable(self._duplicates.custom.close(reason))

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
