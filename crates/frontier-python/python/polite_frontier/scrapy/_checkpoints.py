"""Making the spider's items and `spider.state` safe, before the pages that they came from are settled."""

from __future__ import annotations

import pickle
import time
from collections.abc import Callable
from pathlib import Path

from scrapy import Spider
from scrapy.extensions.spiderstate import SpiderState
from scrapy.utils.asyncio import call_later

from ._feeds import Feeds
from ._files import replace_file
from ._log import count
from ._run import Run

# After a checkpoint the next waits this many times as long as that took, so that they cost a small share of the time.
REST = 30
LONGEST_REST = 1.0


class Checkpoints:
    """`on_failure` is told if a file cannot be written. No page is settled after that."""

    def __init__(
        self, run: Run, spider: Spider, feeds: Feeds | None, on_failure: Callable[[Exception], None]
    ) -> None:
        self._run, self._spider, self._feeds, self._on_failure = run, spider, feeds, on_failure
        keeper = run.crawler.get_extension(SpiderState) if run.is_durable else None
        self._state_file = Path(keeper.statefn) if keeper else None
        self._saved_state = b""
        self._waiting: list[Callable[[], object]] = []
        self._not_before = 0.0
        self._has_failed = False

    def after_next(self, action: Callable[[], object]) -> None:
        if not self._run.is_durable:
            action()
            return
        if not self._waiting:
            call_later(max(self._not_before - time.monotonic(), 0), self.make)
        self._waiting.append(action)

    def make(self) -> None:
        if not self._waiting or self._has_failed:
            return
        began = time.monotonic()
        try:
            if self._feeds:
                self._feeds.make_safe()
            self._save_spider_state()
        except OSError as error:
            self._has_failed = True
            self._on_failure(error)
            return
        ended = time.monotonic()
        # Each checkpoint ends a member of a compressed feed, and small ones compress badly.
        is_compressed = self._feeds is not None and self._feeds.has_compressed
        self._not_before = ended + (
            LONGEST_REST if is_compressed else min(REST * (ended - began), LONGEST_REST)
        )
        waiting, self._waiting = self._waiting, []
        for action in waiting:
            action()
        self._run.engine.wake()

    def _save_spider_state(self) -> None:
        """In the file and the form in which Scrapy itself saves it at a clean stop."""
        if self._state_file is None:
            return
        try:
            state = pickle.dumps(getattr(self._spider, "state", {}), protocol=4)
        except Exception as error:
            count(
                self._run.crawler,
                "state_not_saved",
                "spider.state cannot be pickled, and is not saved: %r",
                error,
            )
            return
        if state != self._saved_state:
            replace_file(self._state_file, state)
            self._saved_state = state
