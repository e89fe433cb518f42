"""Waiting for a native call, in a plain thread or on an event loop."""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import Callable
from typing import TypeVar
from weakref import WeakKeyDictionary

from ._native import Bell, Call

T = TypeVar("T")


class Poller:
    """Polls calls for one event loop, which must run `ring` whenever `fileno` is readable."""

    def __init__(self) -> None:
        self._bell = Bell()
        self._numbers = itertools.count()
        self._waiting: dict[Call[object], int] = {}
        self._wakers: dict[int, Callable[[], object]] = {}

    def fileno(self) -> int:
        return self._bell.fileno()

    def ring(self) -> None:
        for number in self._bell.take():
            if wake := self._wakers.pop(number, None):
                wake()

    def poll(self, call: Call[T], wake: Callable[[], object]) -> tuple[T] | None:
        """The call's result in a tuple. If there is none yet, `wake` is run when to ask again."""
        number = self._waiting.pop(call, None)
        if number is None:
            number = next(self._numbers)
        self._wakers.pop(number, None)
        ended = call.poll(self._bell, number)
        if ended is None:
            self._waiting[call] = number
            self._wakers[number] = wake
        return ended

    def cancel(self, call: Call[object]) -> None:
        number = self._waiting.pop(call, None)
        if number is not None:
            self._wakers.pop(number, None)
        call.cancel()


_pollers: WeakKeyDictionary[asyncio.AbstractEventLoop, Poller] = WeakKeyDictionary()


def wait(call: Call[T]) -> T:
    """Blocks without the GIL. Ctrl-C ends the call."""
    try:
        return call.wait()
    finally:
        call.cancel()


async def wait_async(call: Call[T]) -> T:
    """The result is made and returned in one step of the task, so a cancellation cannot lose it."""
    loop = asyncio.get_running_loop()
    poller = _pollers.get(loop)
    if poller is None:
        poller = _pollers[loop] = Poller()
        loop.add_reader(poller.fileno(), poller.ring)
    woken = asyncio.Event()
    try:
        while (ended := poller.poll(call, woken.set)) is None:
            await woken.wait()
            woken.clear()
    except BaseException:
        poller.cancel(call)
        raise
    return ended[0]
