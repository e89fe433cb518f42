"""Telling which requests Scrapy's HTTP cache will answer. Those send nothing, and so need no turn."""

from __future__ import annotations

from contextlib import suppress

from scrapy import Request, Spider
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.httpcache import HttpCacheMiddleware


class Cache:
    def __init__(self, crawler: Crawler, spider: Spider) -> None:
        self._middleware, self._spider = crawler.get_downloader_middleware(HttpCacheMiddleware), spider

    def will_answer(self, request: Request) -> bool:
        """If that proves wrong, the request waits for a turn just before the network."""
        cache = self._middleware
        if cache is None or request.meta.get("dont_cache") or not cache.policy.should_cache_request(request):
            return False
        # A policy may put validators on the request, and the middleware reports an entry that cannot be read.
        probe = request.copy()
        with suppress(Exception):
            response = cache.storage.retrieve_response(self._spider, probe)
            return bool(
                cache.policy.is_cached_response_fresh(response, probe) if response else cache.ignore_missing
            )
        return False
