"""Telling duplicates early. The frontier has the last word, by the same fingerprints."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from scrapy import Request, Spider
from scrapy.crawler import Crawler
from scrapy.dupefilters import BaseDupeFilter, RFPDupeFilter
from scrapy.utils.job import job_dir
from scrapy.utils.misc import build_from_crawler, load_object

from ._log import logger

# At least this many fingerprints are remembered, and at most twice as many.
REMEMBERED = 250_000


def _seen_by_scrapy(job: str | None) -> set[bytes]:
    if job is None or not Path(job, "requests.seen").exists():
        return set()
    reader = RFPDupeFilter(job)
    reader.close("read")
    return reader._fingerprints


class Duplicates:
    """Most links are recent duplicates, and this spares them the work of being stored.

    Attributes:
        custom: A project's own `DUPEFILTER_CLASS`, which then decides alone.
    """

    def __init__(self, crawler: Crawler, spider: Spider) -> None:
        self._crawler, self._spider = crawler, spider
        self._newer: set[bytes] = set()
        self._older: set[bytes] = set()
        # A notice may come before the answer of the `add` that has caused it.
        self._taken_back_early = 0
        kind = load_object(crawler.settings["DUPEFILTER_CLASS"])
        self.custom: BaseDupeFilter | None = None
        if kind is not RFPDupeFilter:
            logger.info("%s still decides what is a duplicate", kind.__qualname__)
            self.custom = build_from_crawler(kind, crawler)
        # Scrapy's own, for its log lines and its count.
        self._reporter = self.custom or RFPDupeFilter(debug=crawler.settings.getbool("DUPEFILTER_DEBUG"))
        # What a job has seen without the add-on, and the requests that the frontier never hears of.
        self._apart: set[bytes] = set() if self.custom else _seen_by_scrapy(job_dir(crawler.settings))

    def is_known(self, request: Request, *, is_queued: bool, may_be_lost: Callable[[], bool]) -> bool:
        """`may_be_lost` says whether a custom filter may remember it from a run that never fetched it."""
        if self.custom is None:
            return self._is_known_by_fingerprint(request, is_queued)
        is_seen = self.custom.request_seen(request)
        if not may_be_lost():
            return is_seen
        return self._is_known_by_fingerprint(request, is_queued=False) and is_seen

    def _is_known_by_fingerprint(self, request: Request, is_queued: bool) -> bool:
        fingerprint = self._crawler.request_fingerprinter.fingerprint(request)
        if fingerprint in self._newer or fingerprint in self._apart:
            return True
        if not is_queued:
            self._apart.add(fingerprint)
        is_known = fingerprint in self._older
        if len(self._newer) >= REMEMBERED:
            self._older, self._newer = self._newer, set()
        self._newer.add(fingerprint)
        return is_known

    def report(self, request: Request) -> None:
        if self._taken_back_early:
            self._taken_back_early -= 1
        else:
            self._reporter.log(request, self._spider)

    def take_back_report(self) -> None:
        """`add` says the same of a known fingerprint and of a known URL, and only a notice tells them apart."""
        if self._crawler.stats.get_value("dupefilter/filtered", 0) > 0:
            self._crawler.stats.inc_value("dupefilter/filtered", -1)
        else:
            self._taken_back_early += 1
