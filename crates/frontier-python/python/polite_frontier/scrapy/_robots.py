"""Fetching robots.txt for the frontier, through the project's own downloader middlewares."""

from __future__ import annotations

import itertools
import time

from scrapy import Request
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from scrapy.http.request import NO_CALLBACK
from scrapy.utils.defer import deferred_from_coro

from .._lease import describe
from .._native import Lease, Reply
from . import _replies
from ._flight import Flight
from ._log import count
from ._run import Run

# It is in the request's `meta`, so that a copy that a middleware has made is known too.
NUMBER = "_polite_frontier_robots"
META = {
    "allow_offsite": True,
    "dont_obey_robotstxt": True,
    # The frontier follows redirects, retries and keeps copies, each by its own rules.
    "dont_redirect": True,
    "dont_retry": True,
    "dont_cache": True,
    # A 404 allows everything, whatever became of its body.
    "download_fail_on_dataloss": False,
    "download_maxsize": 32 << 20,
}


class RobotsFetches:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._numbers = itertools.count()
        self._flights: dict[int, Flight] = {}

    def __len__(self) -> int:
        return len(self._flights)

    def start(self, lease: Lease) -> None:
        number = next(self._numbers)
        # Verbatim, since the target of a redirect must be asked for as it was spelt.
        request = Request(lease.url, NO_CALLBACK, meta={**META, "verbatim_url": True, NUMBER: number})
        self._flights[number] = Flight(request, lease=lease)
        deferred_from_coro(self._fetch(number, lease))

    def before_sending(self, request: Request) -> None:
        flight = self._flights.get(request.meta[NUMBER])
        if flight is None or flight.is_sent:
            raise IgnoreRequest("A lease for a robots.txt permits one request")
        flight.is_sent = True

    def after_sending(self, request: Request, outcome: Response | Exception) -> None:
        flight = self._flights.get(request.meta[NUMBER])
        if flight and flight.lease and flight.is_sent and flight.reply is None:
            flight.reply = _reply(flight.lease, outcome)

    def hosts_held_up(self, seconds: float) -> list[str]:
        """Those whose requests a middleware has kept from the network for this long."""
        unsent = (it for it in self._flights.values() if not it.is_sent)
        return [it.lease.host for it in unsent if it.lease and time.monotonic() - it.since > seconds]

    async def _fetch(self, number: int, lease: Lease) -> None:
        flight, crawler = self._flights[number], self._run.crawler
        outcome: Response | Exception
        try:
            outcome = await crawler.engine.download_async(flight.request)
        except Exception as error:
            outcome = error
        del self._flights[number]

        crawler.stats.inc_value("robotstxt/request_count")
        reply = flight.reply or _reply(lease, outcome).without_request()
        if isinstance(outcome, Response):
            crawler.stats.inc_value("robotstxt/response_count")
            crawler.stats.inc_value(f"robotstxt/response_status_count/{outcome.status}")
            reply = reply.with_body(outcome.body)
            if {"dataloss", "download_stopped"} & set(outcome.flags):
                reply = reply.broke_off("its body broke off")
        elif reply.failure is None:
            reply = reply.broke_off(describe(outcome))
        if reply.failure is not None:
            message = "%s failed, so its pages wait: %s"
            count(crawler, "robots_failed", message, flight.request, reply.failure)
        lease.finish(reply, [], False)
        self._run.engine.wake()


def _reply(lease: Lease, outcome: Response | Exception) -> Reply:
    if isinstance(outcome, Response):
        return _replies.of_response(lease.url, outcome)
    return _replies.of_exception(outcome, is_robots=True)
