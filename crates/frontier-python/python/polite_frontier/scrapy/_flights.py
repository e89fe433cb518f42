"""The requests that the engine has, and the ends of their leases."""

from __future__ import annotations

import logging
import time
from functools import partial

from scrapy import Request
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from scrapy.utils.asyncio import call_later
from scrapy.utils.python import global_object_name
from scrapy.utils.response import response_status_message

from .._native import Lease, Reply
from .._request import Entry
from . import _replies
from ._batches import Batches
from ._flight import Flight, is_http
from ._log import count, logger
from ._queue import Queue
from ._receipts import Receipts
from ._run import Run
from ._tickets import Tickets

# A host that moves to another process takes its receipts along, and their pages are then fetched again. So on a
# database the lease is held for this many seconds more, in which most callbacks end and need no receipt.
HOLD_IN_A_CLUSTER = 0.25
# A middleware that keeps a lease from the network for this many seconds may be waiting for a ticket.
STUCK_AFTER = 1.0


class Flights:
    def __init__(
        self, run: Run, queue: Queue, batches: Batches, receipts: Receipts, tickets: Tickets
    ) -> None:
        self._run, self._queue, self._batches = run, queue, batches
        self._receipts, self._tickets = receipts, tickets
        self._wishes = _replies.RetryWishes(run.crawler.settings)
        self._by_request: dict[Request, Flight] = {}
        self._leaseholders: set[Flight] = set()
        # By their records' ids, for `meta["retry_times"]`.
        self._retries: dict[int, int] = {}

    def get(self, request: Request | None) -> Flight | None:
        return self._by_request.get(request) if request else None

    def redirected_from(self, url: str) -> Flight | None:
        return next((it for it in self._by_request.values() if it.request.url == url and it.record), None)

    def begin(self, flight: Flight, lease: Lease | None = None) -> None:
        self._by_request[flight.request] = flight
        if lease is not None:
            flight.hold(lease)
            self.note_lease(flight)
        if flight.record and (retries := self._retries.pop(flight.record.id, 0)):
            flight.request.meta["retry_times"] = retries

    def note_lease(self, flight: Flight) -> None:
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
        if flight.lease is not None and request.url != flight.leased_url:
            self._settle(flight)
        if flight.lease is None:
            if flight.ticket is None:
                self._tickets.issue(flight)
            await self._tickets.wait(flight)
        flight.is_sent = True

    def after_sending(self, request: Request, outcome: Response | Exception) -> None:
        """It is also told of what a middleware has answered, such as the cache."""
        flight = self.get(request)
        if flight is None or flight.lease is None or flight.reply is not None:
            return
        if isinstance(outcome, Response):
            reply = _replies.of_response(flight.lease.url, outcome)
            if reply.failure is None and flight.is_sent and self._wishes.fails_on(request, outcome):
                reply = Reply.fault("failed", f"HTTP {outcome.status}")
        else:
            reply = _replies.of_exception(outcome)
        flight.reply = reply if flight.is_sent else reply.without_request()
        flight.since = time.monotonic()
        if reply.failure is None or not flight.is_sent:
            self._settle_soon(flight)

    def _settle_soon(self, flight: Flight) -> None:
        if self._run.frontier.is_cluster and flight.record and flight.ticket is None:
            call_later(HOLD_IN_A_CLUSTER, self._settle, flight)
        else:
            self._settle(flight)

    # In the place of Scrapy's retries.

    def retries(self, request: Request, outcome: Response | Exception) -> bool:
        """Has the frontier try a failed request again, if it will. The outcome then goes no further."""
        flight = self.get(request)
        if flight is None or flight.lease is None or flight.reply is None or flight.reply.failure is None:
            return False
        is_wanted = flight.is_sent and self._wishes.cover(request, outcome, flight.reply)
        if (
            not is_wanted
            or self._wishes.is_out_of_tries(request)
            or not flight.lease.will_retry(flight.reply)
        ):
            if is_wanted:
                self._report_giving_up(request, flight.reply.failure)
            self._settle_soon(flight)
            return False

        self._report_retry(request, outcome)
        request.meta["retry_times"] = request.meta.get("retry_times", 0) + 1
        if flight.record and flight.ticket is None:
            self._retries[flight.record.id] = request.meta["retry_times"]
            self._queue.put_back(flight.record, request)
        self._end_lease(flight, flight.reply, [])
        flight.is_retried = True
        return True

    def _report_retry(self, request: Request, outcome: Response | Exception) -> None:
        if isinstance(outcome, Response):
            reason = response_status_message(outcome.status)
        else:
            reason = global_object_name(type(outcome))
        logger.debug("Retrying %s at its host's next turn: %s", request, reason)
        self._run.crawler.stats.inc_value("retry/count")
        self._run.crawler.stats.inc_value(f"retry/reason_count/{reason}")

    def _report_giving_up(self, request: Request, failure: str) -> None:
        level = self._run.crawler.settings["RETRY_GIVE_UP_LOG_LEVEL"]
        level = logging.getLevelName(level) if isinstance(level, str) else level
        logger.log(level, "Gave up retrying %s: %s", request, failure)
        self._run.crawler.stats.inc_value("retry/max_reached")

    # The end.

    def engine_is_through(self, request: Request) -> None:
        flight = self.get(request)
        if flight is None:
            return
        was_retried, flight.is_retried = flight.is_retried, False
        if was_retried and flight.ticket is not None:
            # The same object comes again, and waits for the same ticket.
            return
        del self._by_request[request]
        if not was_retried:
            flight.is_through = True
            self._conclude(flight)

    def _conclude(self, flight: Flight) -> None:
        is_unanswered = flight.lease is not None and flight.is_sent and flight.reply is None
        if is_unanswered and self._run.engine.is_downloading(flight.request):
            # Its caller was cancelled, which does not stop Scrapy's download.
            call_later(0.05, self._conclude, flight)
            return
        if is_unanswered:
            flight.reply = Reply.fault("refused", "its download was cancelled")
        if flight.ticket is not None:
            self._settle(flight)
            self._tickets.drop(flight)
        if flight.open_children == 0:
            self._batches.after_saving(partial(self._close, flight))

    def _close(self, flight: Flight) -> None:
        """Its items have left the pipelines, and the requests that it led to are saved."""
        if self._run.is_durable:
            self._run.engine.flush_feeds()
        if flight.lease is not None:
            self._end_lease(flight, _last_reply(flight), [])
        if flight.record and flight.has_receipt:
            self._receipts.close(flight.record)
        if flight.notice is not None:
            flight.notice.acknowledge()
        if flight.parent is not None:
            flight.parent.open_children -= 1
            if flight.parent.open_children == 0 and flight.parent.is_through:
                self._conclude(flight.parent)

    def free_stuck_leases(self) -> None:
        """A middleware may wait for a download of its own, whose ticket waits for the lease that it holds up."""
        for flight in list(self._leaseholders):
            is_on_the_network = flight.is_sent and flight.reply is None
            if not is_on_the_network and time.monotonic() - flight.since > STUCK_AFTER:
                self._settle(flight)
                self._tickets.drop(flight)

    def settle_all(self) -> None:
        for flight in list(self._leaseholders):
            self._settle(flight)

    def _settle(self, flight: Flight) -> None:
        """Ends the lease of a flight that is not done yet, with no further try."""
        if flight.lease is None:
            return
        links: list[str | Entry] = []
        if flight.record and self._run.is_durable and not flight.has_receipt:
            links.append(self._receipts.issue(flight.record))
            flight.has_receipt = True
        self._end_lease(flight, _last_reply(flight), links)

    def _end_lease(self, flight: Flight, reply: Reply, links: list[str | Entry]) -> None:
        lease, flight.lease = flight.lease, None
        self._leaseholders.discard(flight)
        if lease is not None:
            # If this cannot be saved, the next request for a lease says so.
            lease.finish(reply, links, False)


def _last_reply(flight: Flight) -> Reply:
    if flight.reply is None:
        return _replies.unsent("a downloader middleware sent another request in its place, or held it up")
    return flight.reply.last_try()
