"""From Scrapy's responses and exceptions to the frontier's replies."""

from __future__ import annotations

import errno

from scrapy import Request
from scrapy.exceptions import DownloadCancelledError, DownloadTimeoutError, IgnoreRequest, StopDownload
from scrapy.http import Response
from scrapy.settings import BaseSettings
from scrapy.utils.misc import load_object

from .._lease import describe
from .._native import Reply

OUR_OWN_TROUBLE = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOBUFS)


def of_response(leased_url: str, response: Response) -> Reply:
    headers = [(name, value) for name, values in response.headers.items() for value in values]
    return Reply(leased_url, response.status, headers)


def of_exception(exception: BaseException, *, is_robots: bool = False) -> Reply:
    why = describe(exception)
    if _is_our_own(exception):
        return Reply.fault("not_sent", why)
    if isinstance(exception, DownloadTimeoutError):
        return Reply.fault("timed_out", why)
    # A page that we cut off, as at `DOWNLOAD_MAXSIZE`, is no reason to back off from its host.
    is_cut_off = isinstance(exception, StopDownload | DownloadCancelledError) and not is_robots
    return Reply.fault("refused" if is_cut_off or isinstance(exception, IgnoreRequest) else "failed", why)


def unsent(why: str) -> Reply:
    """The URL is given up, and its host is charged nothing."""
    return Reply.fault("refused", why).without_request()


def _is_our_own(exception: BaseException) -> bool:
    for it in (exception, exception.__cause__):
        # Twisted has its own name for the number.
        if getattr(it, "errno", getattr(it, "osError", None)) in OUR_OWN_TROUBLE:
            return True
    return False


class RetryWishes:
    """Which failures a project wants retried. The frontier decides when, and counts the tries."""

    def __init__(self, settings: BaseSettings) -> None:
        self._is_enabled = settings.getbool("RETRY_ENABLED")
        self._statuses = {int(status) for status in settings.getlist("RETRY_HTTP_CODES")}
        self._exceptions = tuple(load_object(it) for it in settings.getlist("RETRY_EXCEPTIONS"))

    def cover(self, request: Request, outcome: Response | Exception, reply: Reply) -> bool:
        if not self._is_enabled or request.meta.get("dont_retry"):
            return False
        if isinstance(outcome, Response):
            return outcome.status in self._statuses or reply.is_challenge
        return isinstance(outcome, self._exceptions)

    def is_out_of_tries(self, request: Request) -> bool:
        most = request.meta.get("max_retry_times")
        return most is not None and request.meta.get("retry_times", 0) >= most

    def fails_on(self, request: Request, response: Response) -> bool:
        """For a status such as 404, which the frontier by itself takes for the page's answer."""
        return self._is_enabled and response.status in self._statuses and not request.meta.get("dont_retry")
