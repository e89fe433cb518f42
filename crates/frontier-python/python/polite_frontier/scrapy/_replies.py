"""From Scrapy's responses and exceptions to the frontier's replies."""

from __future__ import annotations

import errno

from scrapy.exceptions import DownloadCancelledError, DownloadTimeoutError, IgnoreRequest, StopDownload
from scrapy.http import Response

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
