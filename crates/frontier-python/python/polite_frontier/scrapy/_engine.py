"""All that the add-on needs of Scrapy's engine and for which Scrapy has no public interface."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from scrapy import Request
from scrapy.crawler import Crawler


class Engine:
    def __init__(self, crawler: Crawler) -> None:
        self._engine = crawler.engine
        if self._engine._slot is None:
            raise RuntimeError("the engine has no open spider")
        self._slot = self._engine._slot

    def wake(self) -> None:
        """Has it ask the scheduler now, and not at its next heartbeat in up to 5 seconds."""
        if self._slot.closing is None:
            self._slot.nextcall.schedule()

    def on_done(self, callback: Callable[[Request], None]) -> None:
        """Reports each request that the engine is through with.

        For a scheduled one that is when its callback has returned, and its items have left the pipelines.
        """
        remove = self._slot.remove_request

        def report_and_remove(request: Request) -> None:
            try:
                callback(request)
            finally:
                remove(request)

        self._slot.remove_request = report_and_remove  # type: ignore[method-assign]

    @contextmanager
    def not_counted(self, request: Request) -> Iterator[None]:
        """Keeps a request that waits for its host from using up `CONCURRENT_REQUESTS`."""
        active = self._engine.downloader.active
        was_active = request in active
        active.discard(request)
        self.wake()
        try:
            yield
        finally:
            if was_active:
                active.add(request)

    def is_downloading(self, request: Request) -> bool:
        slot = self._engine.downloader.slots.get(request.meta.get("download_slot", ""))
        if slot is None:
            return False
        return request in slot.transferring or any(request is queued for queued, _ in slot.queue)

    def stop_silent_retries(self) -> None:
        """Twisted sends a request again at once if a kept connection closes under it, which breaks the pace."""
        for scheme in ("http", "https"):
            pool = getattr(self._engine.downloader.handlers._get_handler(scheme), "_pool", None)
            if pool is not None and hasattr(pool, "retryAutomatically"):
                pool.retryAutomatically = False
