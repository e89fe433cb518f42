"""Whether the frontier may look host names up, so that hosts on one address share its limit.

Behind a proxy it must not, since the DNS would learn what is crawled.
"""

from __future__ import annotations

from pathlib import Path
from urllib.request import getproxies

from scrapy.settings import BaseSettings
from scrapy.utils.python import global_object_name

from .. import _native

SETTING = "POLITE_FRONTIER_RESOLVE_HOSTS"
# This file says that no request of the crawl has had a proxy.
MARKER = "direct"


def are_wanted(settings: BaseSettings) -> bool:
    """A project's own downloader middleware may set a proxy that we would see too late."""
    has_proxy = settings.getbool("HTTPPROXY_ENABLED") and not {"http", "https"}.isdisjoint(getproxies())
    middlewares = [
        it for it, place in settings.getdict("DOWNLOADER_MIDDLEWARES").items() if place is not None
    ]
    names = [it if isinstance(it, str) else global_object_name(it) for it in middlewares]
    has_others = not all(name.startswith(("scrapy.", "polite_frontier.")) for name in names)
    return settings.getbool(SETTING, not has_proxy and not has_others)


class Lookups:
    """`folder` is that of the add-on's own files, unless the state is in memory."""

    def __init__(
        self, settings: BaseSettings, frontier: _native.Frontier, folder: Path | None, is_new: bool
    ) -> None:
        self._frontier, self._is_chosen = frontier, settings.get(SETTING) is not None
        self._marker = folder / MARKER if folder else None
        self._are_on = True
        if self._marker and is_new:
            self._marker.touch()
        # Another process may queue a request with a proxy at any time.
        if frontier.is_cluster or (self._marker and not self._marker.exists()):
            self.stop()

    def stop(self) -> None:
        if self._are_on:
            self._are_on = False
            if self._marker:
                self._marker.unlink(missing_ok=True)
            if not self._is_chosen:
                self._frontier.stop_lookups()
