"""Waiting for native calls with callbacks, under any of Twisted's reactors or none."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from scrapy.utils.asyncio import is_asyncio_available
from scrapy.utils.defer import deferred_from_coro, maybe_deferred_to_future
from twisted.internet.defer import Deferred

from .._errors import FrontierError
from .._native import Call
from .._waiting import Poller

T = TypeVar("T")


def _fire(deferred: Deferred[None]) -> None:
    # One whose waiter was cancelled has been called already.
    if not deferred.called:
        deferred.callback(None)


async def uncancelled(work: Coroutine[Any, Any, None]) -> None:
    """The work goes on even if its waiter is cancelled, as a download does."""
    done: Deferred[None] = Deferred()

    async def run() -> None:
        try:
            await work
        finally:
            _fire(done)

    deferred_from_coro(run())
    await maybe_deferred_to_future(done)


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

    async def result(self, call: Call[T]) -> T:
        """It raises the call's error, and cancels the call if it is cancelled itself."""
        try:
            while True:
                woken: Deferred[None] = Deferred()
                if ended := self.poll(call, partial(_fire, woken)):
                    return ended[0]
                await maybe_deferred_to_future(woken)
        finally:
            self.cancel(call)

    def interrupt(self, call: Call[object]) -> None:
        """Ends a call, and wakes whoever waits for it. They get a `FrontierError`."""
        wake = self._wakers.get(self._waiting.get(call, -1))
        self.cancel(call)
        if wake:
            wake()

    def poll_or_report(self, call: Call[T], wake: Callable[[], object]) -> tuple[T] | None:
        with self.reporting_failure():
            return self.poll(call, wake)
        return None

    @contextmanager
    def reporting_failure(self) -> Iterator[None]:
        try:
            yield
        except FrontierError as error:
            self._on_failure(error)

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
