"""Adding to the frontier in batches, and acting once they are saved."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, TypeAlias

from scrapy.utils.asyncio import call_later

from .._request import Entry
from ._run import Run

# A spider's `start` may yield without end and never give the loop a turn.
LARGEST_BATCH = 1000

Admission: TypeAlias = Literal["new", "duplicate", "forwarded", "refused"]
Listener: TypeAlias = Callable[[Admission], object] | None


@dataclass
class _Batch:
    entries: list[Entry] = field(default_factory=list)
    listeners: list[Listener] = field(default_factory=list)
    afterwards: list[Callable[[], object]] = field(default_factory=list)
    is_sent: bool = False
    is_saved: bool = False


class Batches:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._unsaved: deque[_Batch] = deque()

    @property
    def is_busy(self) -> bool:
        return bool(self._unsaved)

    def add(self, entry: Entry, listener: Listener = None) -> None:
        """`listener` learns what became of the entry, once that is saved."""
        if not self._unsaved or self._unsaved[-1].is_sent:
            self._unsaved.append(_Batch())
            call_later(0, self._send, self._unsaved[-1])
        batch = self._unsaved[-1]
        batch.entries.append(entry)
        batch.listeners.append(listener)
        if len(batch.entries) >= LARGEST_BATCH:
            self._send(batch)

    def after_saving(self, action: Callable[[], object]) -> None:
        """Runs `action` once all that has been added so far is saved, and never if the store fails first."""
        if self._unsaved:
            self._unsaved[-1].afterwards.append(action)
        else:
            action()

    def _send(self, batch: _Batch) -> None:
        if not batch.is_sent:
            batch.is_sent = True
            self._run.calls.watch(self._run.frontier.add_each(batch.entries), partial(self._saved, batch))

    def _saved(self, batch: _Batch, tallies: list[tuple[int, int, int, list[tuple[int, str]]]]) -> None:
        for listener, (new, duplicate, forwarded, _) in zip(batch.listeners, tallies, strict=True):
            if listener:
                listener(
                    "new" if new else "duplicate" if duplicate else "forwarded" if forwarded else "refused"
                )
        batch.is_saved = True
        while self._unsaved and self._unsaved[0].is_saved:
            for action in self._unsaved.popleft().afterwards:
                action()
        self._run.engine.wake()
