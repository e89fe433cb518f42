"""The add-on's log, and its counts in Scrapy's stats."""

from __future__ import annotations

import logging

from scrapy.crawler import Crawler

logger = logging.getLogger("polite_frontier.scrapy")


def count(crawler: Crawler, name: str, message: str, *args: object, level: int = logging.WARNING) -> None:
    """Counts an event as `polite_frontier/NAME`. The first is logged at `level`, and the rest for debugging."""
    key = f"polite_frontier/{name}"
    if crawler.stats.get_value(key) is None:
        logger.log(level, f"{message} (the stat {key} counts these)", *args)
    else:
        logger.debug(message, *args)
    crawler.stats.inc_value(key)
