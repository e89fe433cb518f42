"""The requests that the engine has, and the ends of their leases."""

from __future__ import annotations

import time
from functools import partial

from scrapy import Request
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from scrapy.utils.asyncio import call_later

from .._native import Lease, Reply
from . import _replies
from ._batches import Batches
from ._checkpoints import Checkpoints
from ._flight import Flight, is_http
from ._log import count
from ._queue import Queue
from ._retries import Retries
from ._run import Run
from ._turns import STUCK_AFTER, Turns


class Flights:
    def __init__(
        self, run: Run, queue: Queue, batches: Batches, checkpoints: Checkpoints, turns: Turns
    ) -> None:
        self._run, self._queue, self._batches = run, queue, batches
        self._checkpoints, self._turns = checkpoints, turns
        self._retries = Retries(run.crawler)
        self._by_request: dict[Request, Flight] = {}
        self._leaseholders: set[Flight] = set()
        # The copies for another try that a middleware has returned, though the frontier has queued them already.
        self._queued_again: set[Request] = set()
        turns.while_waiting(self._free_stuck_leases)

    def get(self, request: Request | None) -> Flight | None:
        return self._by_request.get(request) if request else None

    def redirected_from(self, url: str) -> Flight | None:
        return next((it for it in self._by_request.values() if it.request.url == url), None)

    def begin(self, flight: Flight, lease: Lease | None = None) -> None:
        self._by_request[flight.request] = flight
        if lease is not None:
            self._hold(flight, lease, is_turn=False)
            if lease.tries:
                meta = flight.request.meta
                meta["retry_times"] = max(meta.get("retry_times", 0), lease.tries)

    def is_queued_already(self, request: Request) -> bool:
        is_queued = request in self._queued_again
        self._queued_again.discard(request)
        return is_queued

    def _hold(self, flight: Flight, lease: Lease, *, is_turn: bool) -> None:
        flight.hold(lease, is_turn=is_turn)
        self._leaseholders.add(flight)

    # Next to the network.

    async def before_sending(self, request: Request) -> None:
        """Returns once the request has its host's turn."""
        if not is_http(request):
            return
        if request.meta.get("dont_obey_robotstxt"):
            message = "%s has dont_obey_robotstxt, but the frontier always obeys robots.txt"
            count(self._run.crawler, "obeyed_anyway", message, request)
        flight = self._by_request.setdefault(request, Flight(request))
        if flight.is_sent and flight.lease is not None:
            raise IgnoreRequest("The same request object is being downloaded already")
        if request.url != flight.leased_url:
            self._end_request(flight)
        if flight.lease is None:
            self._hold(flight, await self._turns.wait(request), is_turn=True)
        flight.send(request)

    def after_sending(self, request: Request, outcome: Response | Exception) -> None:
        """It is also told of what a middleware has answered, such as the cache."""
        flight = self.get(request)
        if flight is None or flight.lease is None or flight.reply is not None:
            return
        if isinstance(outcome, Response):
            reply = _replies.of_response(flight.lease.url, outcome)
            if reply.failure is None and flight.is_sent and self._retries.fails_on(request, outcome):
                reply = Reply.fault("failed", f"HTTP {outcome.status}")
        else:
            reply = _replies.of_exception(outcome)
        flight.reply = reply if flight.is_sent else reply.without_request()
        flight.since = time.monotonic()

    # On the way back to the engine.

    def stop_a_challenge(self, request: Request, response: Response, *, by_body: bool) -> Request | Response:
        """A challenge is tried again or goes to the errback, so that nothing follows it or takes it for the page."""
        flight = self.get(request)
        if flight is None or flight.lease is None or flight.reply is None or not flight.is_sent:
            return response
        if by_body:
            flight.reply = flight.reply.with_page(response.body)
        if not flight.reply.is_challenge:
            return response
        if again := self.retry(request, response):
            return again
        count(self._run.crawler, "challenged", "%s was answered with a bot challenge", request)
        raise IgnoreRequest(flight.reply.failure)

    def retry(self, request: Request, outcome: Response | Exception) -> Request | None:
        """Ends the request, and gives the copy to return in the place of its outcome if it is tried again."""
        flight = self.get(request)
        if flight is None or flight.lease is None or flight.reply is None:
            return None
        has_failed = flight.is_sent and flight.reply.failure is not None
        again = self._retries.next_try(request, outcome, flight.reply) if has_failed else None
        if (
            again is None
            or flight.is_turn
            or flight.record is None
            or not flight.lease.will_retry(flight.reply)
        ):
            self._end_request(flight)
            return again
        self._queue.put_back(flight.record, again)
        self._queued_again.add(again)
        self._end_lease(flight, flight.reply)
        return again

    # The end.

    def engine_is_through(self, request: Request) -> None:
        if flight := self._by_request.pop(request, None):
            self._conclude(flight)

    def _conclude(self, flight: Flight) -> None:
        is_unanswered = flight.lease is not None and flight.is_sent and flight.reply is None
        if is_unanswered and self._run.engine.is_downloading(flight.request):
            # Its caller was cancelled, which does not stop Scrapy's download.
            call_later(0.05, self._conclude, flight)
            return
        if is_unanswered:
            flight.reply = Reply.fault("refused", "its download was cancelled")
        self._end_request(flight)
        flight.is_through = True
        self._close_if_done(flight)
        if flight.parent is not None:
            flight.parent.open_children -= 1
            self._close_if_done(flight.parent)

    def _close_if_done(self, flight: Flight) -> None:
        """Its items have left the pipelines. It is settled once those, and the requests that it led to, are safe."""
        if flight.is_through and flight.open_children == 0 and (flight.page or flight.notice):
            self._batches.after_saving(partial(self._checkpoints.after_next, partial(_settle, flight)))

    def _free_stuck_leases(self) -> None:
        """A middleware may wait for a download of its own, whose turn waits for the lease that it holds up."""
        for flight in list(self._leaseholders):
            is_on_the_network = flight.is_sent and flight.reply is None
            if not is_on_the_network and time.monotonic() - flight.since > STUCK_AFTER:
                self._end_request(flight)

    def _end_request(self, flight: Flight) -> None:
        """Ends a flight's lease, if it has one, with no further try."""
        if flight.lease is not None:
            why = "a downloader middleware sent another request in its place, or held it up"
            self._end_lease(flight, (flight.reply or _replies.unsent(why)).last_try().drop_data())

    def _end_lease(self, flight: Flight, reply: Reply) -> None:
        lease, flight.lease = flight.lease, None
        self._leaseholders.discard(flight)
        if lease is not None:
            with self._run.calls.reporting_failure():
                flight.page = lease.end_request(reply, False) or flight.page


def _settle(flight: Flight) -> None:
    # If this cannot be saved, the next request for a lease says so.
    if flight.page is not None:
        flight.page.settle([])
    if flight.notice is not None:
        flight.notice.acknowledge()
