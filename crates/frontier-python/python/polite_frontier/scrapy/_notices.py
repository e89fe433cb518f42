"""Acting on the frontier's word that a URL will not be fetched."""

from __future__ import annotations

import logging
from collections.abc import Callable

from scrapy.exceptions import IgnoreRequest

from .._native import Notice
from ._batches import Batches
from ._duplicates import Duplicates
from ._flight import Flight
from ._log import count, error_for
from ._queue import Queue
from ._record import Record, read_record
from ._run import Run


class Notices:
    """A notice is acknowledged only once what follows from it is saved or done.

    `deliver` has the engine take a request to its errback.
    """

    def __init__(
        self,
        run: Run,
        queue: Queue,
        batches: Batches,
        duplicates: Duplicates,
        deliver: Callable[[Flight], None],
    ) -> None:
        self._run, self._queue, self._batches, self._duplicates = run, queue, batches, duplicates
        self._deliver = deliver
        self._stream = run.frontier.notices()
        self._next = self._stream.next()

    def take_all(self) -> None:
        """It runs again by itself when there are more."""
        while ended := self._run.calls.poll(self._next, self.take_all):
            self._next = self._stream.next()
            self._take(ended[0])

    def _take(self, notice: Notice) -> None:
        if notice.kind == "failed":
            # The engine has had the outcome of its last try.
            notice.acknowledge()
            return
        try:
            record = read_record(notice.url, notice.data)
        except ValueError as error:
            message = "The saved request for %s cannot be read, and is given up: %r"
            count(self._run.crawler, "unreadable", message, notice.url, error, level=logging.ERROR)
            notice.acknowledge()
            return

        if record.receipt is not None:
            message = (
                "Fetching %s again, since an earlier run was stopped before it was through with the page"
            )
            count(self._run.crawler, "repeated", message, record.url, level=logging.INFO)
            self._queue.push_again(record)
        elif record.ticket is not None:
            pass
        elif notice.kind in ("duplicate", "folded"):
            self._take_duplicate(record, notice)
        elif self._reaches_errback(record, notice):
            return
        self._batches.after_saving(notice.acknowledge)

    def _take_duplicate(self, record: Record, notice: Notice) -> None:
        if record.is_foreign and not record.is_unique:
            return
        if notice.kind == "folded" and not record.is_unique and not record.is_redirect:
            self._queue.take(record)
            count(
                self._run.crawler,
                "folded",
                "Not fetching %s: %s",
                record.url,
                notice.reason,
                level=logging.INFO,
            )
            return
        if notice.kind == "duplicate" and record.request is not None and not record.is_unique:
            self._duplicates.take_back_report()
        self._queue.push_apart(record)

    def _reaches_errback(self, record: Record, notice: Notice) -> bool:
        request = self._queue.take(record)
        error = error_for(self._run.crawler, notice.url, notice.kind, notice.reason)
        # With no errback, Scrapy would do nothing more about an `IgnoreRequest`.
        if request is None or (request.errback is None and isinstance(error, IgnoreRequest)):
            return False
        self._deliver(Flight(request, record, error=error, notice=notice))
        return True
