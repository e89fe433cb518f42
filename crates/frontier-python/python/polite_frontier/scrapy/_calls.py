"""Waiting for native calls with callbacks, under any of Twisted's reactors or none."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from scrapy.utils.asyncio import is_asyncio_available

from .._errors import FrontierError
from .._native import Call
from .._waiting import Poller

T = TypeVar("T")


class Calls(Poller):
    """`on_failure` gets the error of any call that it watches."""

    def __init__(self, on_failure: Callable[[FrontierError], None]) -> None:
        super().__init__()
        self._on_failure = on_failure
        self._stop: Callable[[], object]
        if is_asyncio_available():
            loop = asyncio.get_event_loop()
            loop.add_reader(self.fileno(), self.ring)
            self._stop = partial(loop.remove_reader, self.fileno())
        else:
            # Importing it any sooner would install the default reactor.
            from twisted.internet import reactor

            readers: Any = reactor
            readers.addReader(self)
            self._stop = partial(readers.removeReader, self)

    def watch(self, call: Call[T], then: Callable[[T], object]) -> None:
        if ended := self.poll_or_report(call, partial(self.watch, call, then)):
            then(ended[0])

    def poll_or_report(self, call: Call[T], wake: Callable[[], object]) -> tuple[T] | None:
        try:
            return self.poll(call, wake)
        except FrontierError as error:
            self._on_failure(error)
            return None

    def close(self) -> None:
        self._stop()
        for call in list(self._waiting):
            self.cancel(call)

    # The rest is Twisted's `IReadDescriptor`.

    def doRead(self) -> None:  # noqa: N802
        self.ring()

    def connectionLost(self, reason: object) -> None:  # noqa: N802
        """The reactor is stopping, which leaves nothing to do."""

    def logPrefix(self) -> str:  # noqa: N802
        return "polite_frontier"
