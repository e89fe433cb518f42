"""Permission for one request, and the report of what came of it."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from types import TracebackType
from typing import Protocol

from . import _native
from ._errors import ClosedError
from ._options import Duration
from ._request import Request, entries
from ._waiting import wait, wait_async

logger = logging.getLogger("polite_frontier")


class AnyResponse(Protocol):
    """The responses of httpx and requests are of this shape."""

    @property
    def status_code(self) -> int: ...
    @property
    def headers(self) -> Mapping[str, str]: ...
    @property
    def content(self) -> bytes: ...


@dataclass(frozen=True, slots=True)
class Response:
    """An HTTP answer from any client. Those of httpx and requests can be given as they are.

    `content` is the body, decompressed. `Lease.finish` needs it only for a robots.txt.
    """

    status_code: int
    headers: Mapping[str, str] = field(default_factory=dict)
    content: bytes = b""


def _as_sent(text: str | bytes) -> bytes:
    if isinstance(text, bytes):
        return text
    try:
        return text.encode("latin-1")
    except UnicodeEncodeError:
        return text.encode("utf-8", "surrogateescape")


def _headers_of(response: AnyResponse) -> list[tuple[bytes, bytes]]:
    # httpx guesses a charset for its strings, and keeps the bytes as `raw`.
    pairs = getattr(response.headers, "raw", None) or response.headers.items()
    return [(_as_sent(name), _as_sent(value)) for name, value in pairs]


def describe(error: BaseException | str) -> str:
    if isinstance(error, BaseException):
        error = f"{type(error).__name__}: {error}" if str(error) else type(error).__name__
    return error.encode(errors="replace").decode()


class Lease:
    """Permission for one request, to be made at once and without following redirects.

    Its host gets no other until it ends by `finish`, `fail` or `release`. Use it in a `with` block: if an
    `Exception` leaves the block, that counts as a failed try, and so does leaving it unfinished. After
    Ctrl-C or the cancellation of a task the lease is released, which costs no try.
    """

    def __init__(self, inner: _native.Lease) -> None:
        self._inner = inner

    def __repr__(self) -> str:
        return f"<Lease {self.url}>"

    @property
    def url(self) -> str:
        """The URL to fetch."""
        return self._inner.url

    @property
    def is_robots(self) -> bool:
        """Whether it is for a robots.txt. Fetch and finish that as any page, but keep it out of your data."""
        return self._inner.is_robots

    @property
    def depth(self) -> int:
        """How many links the URL is from one that was added."""
        return self._inner.depth

    @property
    def priority(self) -> int:
        """The priority of its `Request`."""
        return self._inner.priority

    @property
    def data(self) -> bytes:
        """The data of its `Request`."""
        return self._inner.data

    @property
    def headers(self) -> dict[str, str]:
        """The headers to send: those that make a revisit conditional, and a signature if there is a key."""
        return dict(self._inner.headers + self._inner.signature_headers())

    def links(self, response: AnyResponse) -> list[str]:
        """The absolute URLs that an HTML page links to, less those that `nofollow` binds."""
        if not 200 <= response.status_code < 300:
            return []
        return self._inner.find_links(_headers_of(response), response.content)

    def will_retry(self, response: AnyResponse) -> bool:
        """Whether finishing with this response has the URL tried again. If not, now is the time to store it."""
        return self._inner.will_retry(self._reply(response))

    def finish(
        self, response: AnyResponse, links: Iterable[str | Request] = (), *, follow_redirect: bool = True
    ) -> bool:
        """Reports an answer, whatever its status, and queues the page's links. Both are saved as one.

        The target of a redirect is queued too, on any host, unless `follow_redirect` is false.

        Returns:
            False, with a warning, if the lease had run out. Nothing of the page is saved then.

        Raises:
            InvalidInputError: The client followed a redirect by itself, which was neither gated nor paced.
        """
        return wait(self._inner.finish(self._reply(response), entries(links), follow_redirect))

    async def finish_async(
        self, response: AnyResponse, links: Iterable[str | Request] = (), *, follow_redirect: bool = True
    ) -> bool:
        """As `finish`. It takes effect before it first waits, so a cancellation does not undo it."""
        return await wait_async(self._inner.finish(self._reply(response), entries(links), follow_redirect))

    def end_request(self, response: AnyResponse, *, follow_redirect: bool = True) -> Unsettled | None:
        """Ends the request now, so that its host can go on, and leaves the page for you to settle later.

        After a crash before that, the page is fetched again. It does not block.

        Returns:
            None if nothing is left to settle: the URL will be tried again, or the lease had run out, or was
            that of a turn or a robots.txt.
        """
        page = self._inner.end_request(self._reply(response), follow_redirect)
        return Unsettled(page) if page else None

    def renew(self, time: Duration) -> bool:
        """Makes the lease last for at least this long from now. False if it has run out already."""
        return self._inner.renew(time)

    def fail(self, error: BaseException | str, *, retry: bool = True) -> None:
        """Reports that no whole answer came. The host backs off, and the URL is tried again if it has tries left.

        It does not wait for the next commit, so it does not block.
        """
        reply = _native.Reply.fault("failed", describe(error))
        self._inner.finish(reply if retry else reply.last_try(), [], False)

    def release(self) -> None:
        """Gives the lease back at the cost of no try, as when your output has failed. It does not block."""
        self._inner.release()

    def __enter__(self) -> Lease:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if self._inner.has_ended:
            return
        with suppress(ClosedError):
            if error is None:
                logger.warning("the lease for %s was left unfinished, which counts as a failed try", self.url)
                self.fail("its lease was left unfinished")
            elif isinstance(error, Exception):
                self.fail(error)
            else:
                self.release()

    def _reply(self, response: AnyResponse) -> _native.Reply:
        # A client may spell the same URL otherwise, so its own counts only if it has been redirected.
        url = str(getattr(response, "url", self.url)) if getattr(response, "history", None) else self.url
        reply = _native.Reply(url, response.status_code, _headers_of(response))
        # The body of a streamed response may be unread, and that of a page is not worth reading for this.
        is_unread = not isinstance(response, Response) and not isinstance(
            getattr(response, "_content", None), bytes
        )
        if self.is_robots or not is_unread:
            reply = reply.with_page(response.content)
        # With an empty body given, a file that was announced and left out would allow everything.
        is_left_out = isinstance(response, Response) and not response.content
        return reply.with_body(response.content) if self.is_robots and not is_left_out else reply


class Unsettled:
    """A page whose request has ended. Its URL counts as queued until it is settled."""

    def __init__(self, inner: _native.Unsettled) -> None:
        self._inner = inner

    def settle(self, links: Iterable[str | Request] = ()) -> bool:
        """Saves the page as done, with its links. False if its host has gone to another process meanwhile."""
        return wait(self._inner.settle(entries(links)))

    async def settle_async(self, links: Iterable[str | Request] = ()) -> bool:
        """As `settle`. It takes effect before it first waits."""
        return await wait_async(self._inner.settle(entries(links)))

    def release(self) -> None:
        """Has the page fetched again at the cost of no try. It does not block."""
        self._inner.release()
