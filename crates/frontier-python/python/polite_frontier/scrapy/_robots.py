"""Fetching robots.txt for the frontier, through the project's own downloader middlewares."""

from __future__ import annotations

import itertools
import math
import time

from scrapy import Request
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from scrapy.http.request import NO_CALLBACK
from scrapy.utils.defer import deferred_from_coro

from .._errors import FrontierError
from .._lease import describe
from .._native import Lease, Reply, leads_inward
from . import _replies
from ._flight import Flight
from ._log import count
from ._routes import Route, Routes, send_by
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
    def __init__(self, run: Run, routes: Routes) -> None:
        self._run, self._routes = run, routes
        self._starting = 0
        self._numbers = itertools.count()
        self._flights: dict[int, Flight] = {}

    def __len__(self) -> int:
        return self._starting + len(self._flights)

    def start(self, lease: Lease) -> None:
        """For a lease of the queue, whose requests say which way it must go."""
        self._starting += 1
        deferred_from_coro(self._fetch_for_the_queue(lease))

    async def _fetch_for_the_queue(self, lease: Lease) -> None:
        try:
            route = await self._routes.to(lease.robots_url)
        except (FrontierError, ValueError, KeyError, TypeError) as error:
            lease.finish(Reply.fault("not_sent", f"its route is not known: {describe(error)}"), [], False)
        else:
            await self.fetch(lease, route)
        finally:
            self._starting -= 1
            self._run.engine.wake()

    async def fetch(self, lease: Lease, route: Route) -> None:
        """Makes the lease's request, and finishes it."""
        number = next(self._numbers)
        # Verbatim, since the target of a redirect must be asked for as it was spelt.
        request = Request(lease.url, NO_CALLBACK, meta={**META, "verbatim_url": True, NUMBER: number})
        send_by(request, route)
        self._flights[number] = flight = Flight(request, lease=lease)
        try:
            reply = await self._download(flight, lease)
        finally:
            del self._flights[number]
        if reply.failure is not None:
            count(self._run.crawler, "robots_failed", "%s failed: %s", request, reply.failure)
        lease.finish(reply, [], False)

    async def before_sending(self, request: Request) -> None:
        flight = self._flights.get(request.meta[NUMBER])
        if flight is None or flight.lease is None or flight.is_sent:
            raise IgnoreRequest("A lease for a robots.txt permits one request")
        lease, flight.since = flight.lease, math.inf
        # Only now is it known whether a middleware has chosen a proxy, behind which no name is looked up.
        may_look_up = not request.meta.get("proxy")
        is_a_hop = lease.url != lease.robots_url
        if is_a_hop and await self._run.calls.result(leads_inward(lease.robots_url, lease.url, may_look_up)):
            raise IgnoreRequest("A public site's robots.txt redirects to a private address")
        flight.send(request)

    def after_sending(self, request: Request, outcome: Response | Exception) -> None:
        flight = self._flights.get(request.meta[NUMBER])
        if flight and flight.lease and flight.is_sent and flight.reply is None:
            flight.reply = _reply(flight.lease, outcome)

    def hosts_held_up(self, seconds: float) -> set[str]:
        """Those whose requests a middleware has kept from the network for this long."""
        unsent = (it for it in self._flights.values() if not it.is_sent)
        return {
            it.lease.host.strip("[]") for it in unsent if it.lease and time.monotonic() - it.since > seconds
        }

    async def _download(self, flight: Flight, lease: Lease) -> Reply:
        crawler = self._run.crawler
        outcome: Response | Exception
        try:
            outcome = await crawler.engine.download_async(flight.request)
        except Exception as error:
            outcome = error

        crawler.stats.inc_value("robotstxt/request_count")
        reply = flight.reply or _reply(lease, outcome).without_request()
        if isinstance(outcome, Response):
            crawler.stats.inc_value("robotstxt/response_count")
            crawler.stats.inc_value(f"robotstxt/response_status_count/{outcome.status}")
            reply = reply.with_body(outcome.body).with_page(outcome.body)
            if {"dataloss", "download_stopped"} & set(outcome.flags):
                reply = reply.broke_off("its body broke off")
        elif reply.failure is None:
            reply = reply.broke_off(describe(outcome))
        return reply


def _reply(lease: Lease, outcome: Response | Exception) -> Reply:
    if isinstance(outcome, Response):
        return _replies.of_response(lease.url, outcome)
    return _replies.of_exception(outcome, is_robots=True)
