"""The add-on's log, and its counts in Scrapy's stats."""

from __future__ import annotations

import logging

from scrapy.crawler import Crawler
from scrapy.exceptions import DownloadFailedError, IgnoreRequest

logger = logging.getLogger("polite_frontier.scrapy")


def count(crawler: Crawler, name: str, message: str, *args: object, level: int = logging.WARNING) -> None:
    """Counts an event as `polite_frontier/NAME`. The first is logged at `level`, and the rest for debugging."""
    key = f"polite_frontier/{name}"
    if crawler.stats.get_value(key) is None:
        logger.log(level, f"{message} (the stat {key} counts these)", *args)
    else:
        logger.debug(message, *args)
    crawler.stats.inc_value(key)


def error_for(crawler: Crawler, url: str, kind: str, reason: str) -> Exception:
    """Counts a URL that will not be fetched, and gives what its errback is to get."""
    if kind == "denied":
        logger.debug("Forbidden by robots.txt: %s is %s", url, reason)
        crawler.stats.inc_value("robotstxt/forbidden")
        return IgnoreRequest("Forbidden by robots.txt")
    count(crawler, kind, "Not fetching %.200s: %s", url, reason)
    return DownloadFailedError(reason) if kind == "unreachable" else IgnoreRequest(reason)
