"""Scrapy's requests on their way into the frontier, and out of it again."""

from __future__ import annotations

import logging
from collections.abc import Callable
from functools import partial

from scrapy import Request, Spider
from scrapy.exceptions import IgnoreRequest

from .. import _native
from ._batches import Admission, Batches
from ._codec import Codec
from ._duplicates import Duplicates
from ._log import count
from ._record import LARGEST, Record, id_of, new_id, priority_of
from ._routes import stored_route_of
from ._run import Run
from ._secrets import without_added_secrets
from ._values import UnstorableError


class Queue:
    """A request is stored with its URL if the state is durable and it can be. Any other is *kept* in memory.

    `refuse` sends a request to its errback.
    """

    def __init__(
        self,
        run: Run,
        spider: Spider,
        batches: Batches,
        duplicates: Duplicates,
        refuse: Callable[[Request, Exception], None],
    ) -> None:
        self._run, self._batches = run, batches
        self._duplicates, self._refuse = duplicates, refuse
        self._codec = Codec(spider)
        self._kept: dict[int, Request] = {}
        self._ever_kept: set[int] = set()

    def push(self, request: Request, parent: Record | None) -> None:
        """`parent` is the record of the request that led to it."""
        record = self._record_of(request)
        if not self._run.is_durable:
            self._keep(request, record)
            return
        try:
            stored = record._replace(request=self._codec.encode(without_added_secrets(request)))
            entry = stored.entry(track=record.id, again=record.is_unique)
            if len(entry.data) > LARGEST:
                raise UnstorableError("it is over 1 MB")
        except (UnstorableError, ValueError) as why:
            message = (
                "%s is kept in memory, since %s; after a restart the page that led to it is fetched again"
            )
            count(self._run.crawler, "kept_in_memory", message, request, why)
            self._keep(
                request, _with_parent(record._replace(route=stored_route_of(request)), request, parent)
            )
        else:
            self._batches.add(entry, None if record.is_unique else partial(self._count_duplicate, request))

    def may_be_lost(self, request: Request, parent: Record | None) -> bool:
        """Whether an earlier run may have kept it in memory, and have lost it after a duplicate filter had seen it."""
        is_made_again = (
            parent.is_repeat or parent.kept is not None if parent else "is_start_request" in request.meta
        )
        if not self._run.is_durable or not is_made_again:
            return False
        try:
            self._codec.encode(request)
        except UnstorableError:
            return True
        return False

    def _record_of(self, request: Request) -> Record:
        is_unique = request.dont_filter or self._duplicates.custom is not None
        fingerprinter = self._run.crawler.request_fingerprinter
        record_id = new_id() if is_unique else id_of(fingerprinter.fingerprint(request))
        depth = request.meta.get("depth")
        return Record(
            request.url,
            record_id,
            priority_of(request.priority),
            depth if isinstance(depth, int) and 0 <= depth < 2**32 else 0,
            variant=record_id if request.method != "GET" or request.body else None,
            is_unique=is_unique,
            is_redirect="redirect_urls" in request.meta,
        )

    def _keep(self, request: Request, record: Record) -> None:
        # A later run must be able to queue it again, so only this process knows it for a duplicate.
        if not record.is_unique and record.id in self._ever_kept:
            self._duplicates.report(request)
            return
        self._ever_kept.add(record.id)
        record = record._replace(id=new_id(), kept=self._run.id)
        self._kept[record.id] = request
        entry = record.entry(track=record.id, again=record.is_unique)
        self._batches.add(entry, partial(self._refuse_if_forwarded, record.id))

    def _count_duplicate(self, request: Request, admission: Admission) -> None:
        if admission == "duplicate":
            self._duplicates.report(request)

    def _refuse_if_forwarded(self, kept_id: int, admission: Admission) -> None:
        if admission == "forwarded" and (request := self._kept.pop(kept_id, None)):
            why = "it cannot be stored, and its host belongs to another process of the crawl"
            count(self._run.crawler, "foreign_host", "%s is not fetched: %s", request, why)
            self._refuse(request, IgnoreRequest(why))

    def push_again(self, record: Record) -> None:
        """Queues a record once more, as a duplicate of nothing."""
        self._batches.add(record._replace(receipt=None, is_unique=True).entry(track=new_id(), again=True))

    def push_apart(self, record: Record) -> None:
        """For a record that the frontier has taken for another of its URL, though Scrapy tells the two apart."""
        self.push_again(record._replace(variant=new_id()))

    def take(self, record: Record, leased_url: str | None = None) -> Request | None:
        """The request that a record stands for. If there is none, that has been logged or made up for."""
        if record.request is not None:
            return self._decode(record, record.request, leased_url)
        if record.kept == self._run.id:
            return self._kept.pop(record.id, None)
        if record.kept is not None:
            self._make_up_for(record)
        return None

    def put_back(self, record: Record, request: Request) -> None:
        if record.kept is not None:
            self._kept[record.id] = request

    def take_all_kept(self) -> list[Request]:
        kept, self._kept = self._kept, {}
        return list(kept.values())

    def _decode(self, record: Record, fields: dict[str, object], leased_url: str | None) -> Request | None:
        try:
            request = self._codec.decode(record.url, fields)
            if leased_url is not None and _native.normal_url(request.url) != leased_url:
                raise ValueError(f"it was queued as {leased_url}")
        except Exception as error:
            message = "The saved request for %s cannot be read, and is given up: %r"
            count(self._run.crawler, "unreadable", message, record.url, error, level=logging.ERROR)
            return None
        return request

    def _make_up_for(self, lost: Record) -> None:
        """For a request that another run had kept in memory."""
        if lost.parent is not None:
            once_in_this_run = id_of(lost.parent.id.to_bytes(8, "big"), self._run.id)
            self._batches.add(
                lost.parent._replace(is_unique=True, is_repeat=True).entry(track=once_in_this_run, again=True)
            )
        elif not lost.is_from_start:
            message = (
                "The request for %s was in the memory of another run, and no page is known to lead to it"
            )
            count(self._run.crawler, "lost", message, lost.url, level=logging.ERROR)


def _with_parent(record: Record, request: Request, parent: Record | None) -> Record:
    if parent is None:
        return record._replace(is_from_start=bool(request.meta.get("is_start_request")))
    if parent.kept is not None:
        return record._replace(parent=parent.parent, is_from_start=parent.is_from_start)
    return record._replace(parent=parent)
