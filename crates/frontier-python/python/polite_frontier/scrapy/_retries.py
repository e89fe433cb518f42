"""Which failures a project wants tried again, and how often. The frontier decides when."""

from __future__ import annotations

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.retry import get_retry_request
from scrapy.http import Response
from scrapy.utils.misc import load_object
from scrapy.utils.response import response_status_message

from .._native import Reply
from ._settings import is_set

DEFAULT_RETRIES = 3


class Retries:
    def __init__(self, crawler: Crawler) -> None:
        self._crawler, settings = crawler, crawler.settings
        self._is_enabled = settings.getbool("RETRY_ENABLED")
        self._most = settings.getint("RETRY_TIMES") if is_set(settings, "RETRY_TIMES") else DEFAULT_RETRIES
        self._statuses = {int(status) for status in settings.getlist("RETRY_HTTP_CODES")}
        self._exceptions = tuple(load_object(it) for it in settings.getlist("RETRY_EXCEPTIONS"))

    def fails_on(self, request: Request, response: Response) -> bool:
        """For a status such as 404, which the frontier by itself takes for the page's answer."""
        return self._is_enabled and response.status in self._statuses and not request.meta.get("dont_retry")

    def next_try(self, request: Request, outcome: Response | Exception, reply: Reply) -> Request | None:
        """Scrapy's own function counts the tries, and keeps its log and its stats."""
        if not self._is_enabled or request.meta.get("dont_retry") or self._crawler.spider is None:
            return None
        if isinstance(outcome, Response):
            is_covered = outcome.status in self._statuses or reply.is_challenge
        else:
            is_covered = isinstance(outcome, self._exceptions)
        if not is_covered:
            return None
        most = request.meta.get("max_retry_times")
        return get_retry_request(
            request,
            spider=self._crawler.spider,
            reason=response_status_message(outcome.status) if isinstance(outcome, Response) else outcome,
            max_retry_times=self._most if most is None else most,
            priority_adjust=request.meta.get("priority_adjust"),
            give_up_log_level=request.meta.get("give_up_log_level"),
        )
