"""The places where the add-on meets a request on its way through Scrapy."""

from __future__ import annotations

from collections.abc import AsyncIterator
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response

from ._robots import NUMBER
from ._scheduler import Scheduler


class _Middleware:
    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> _Middleware:
        return cls(crawler)

    @property
    def _scheduler(self) -> Scheduler:
        scheduler = self._crawler.engine.scheduler
        # Scrapy's schedulers all pass `isinstance` for one another.
        if type(scheduler) is not Scheduler:
            raise RuntimeError("polite_frontier needs its own SCHEDULER, and a later add-on has replaced it")
        return scheduler


class ArrivalMiddleware(_Middleware):
    """Sends to its errback what the frontier will not fetch, and sees each request before any middleware has."""

    def process_request(self, request: Request) -> None:
        flight = self._scheduler.flights.get(request)
        if flight is not None and flight.error is not None:
            raise flight.error
        self._scheduler.secrets.before_middlewares(request)


class RetryingMiddleware(_Middleware):
    """Ends each request, and keeps from its callback what will be tried again."""

    def process_response(self, request: Request, response: Response) -> Request | Response:
        return self._scheduler.flights.retry(request, response) or response

    def process_exception(self, request: Request, exception: Exception) -> Request | None:
        return self._scheduler.flights.retry(request, exception)


class ChallengeMiddleware(_Middleware):
    """Stops the challenges that only their bodies show."""

    def process_response(self, request: Request, response: Response) -> Request | Response:
        return self._scheduler.flights.stop_a_challenge(request, response, by_body=True)


class NetworkMiddleware(_Middleware):
    """Lets no request reach the network without a lease, and notes what came back."""

    async def process_request(self, request: Request) -> None:
        if NUMBER in request.meta:
            await self._scheduler.robots.before_sending(request)
        else:
            await self._scheduler.before_sending(request)

    def process_response(self, request: Request, response: Response) -> Request | Response:
        self._note(request, response)
        # Before a challenge that is a redirect can be followed.
        return self._scheduler.flights.stop_a_challenge(request, response, by_body=False)

    def process_exception(self, request: Request, exception: Exception) -> None:
        self._note(request, exception)

    def _note(self, request: Request, outcome: Response | Exception) -> None:
        self._scheduler.secrets.after_middlewares(request)
        part = self._scheduler.robots if NUMBER in request.meta else self._scheduler.flights
        part.after_sending(request, outcome)


class ParentMiddleware(_Middleware):
    """Tells the scheduler which page each request comes from."""

    async def process_spider_output(
        self, response: Response, result: AsyncIterator[Any]
    ) -> AsyncIterator[Any]:
        parents = self._scheduler.parents
        async for output in result:
            if isinstance(output, Request) and response.request is not None:
                parents[output] = response.request
            yield output
