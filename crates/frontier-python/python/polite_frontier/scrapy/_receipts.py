"""Keeping a page on the books after its lease has ended, until its callback and its items are through.

The lease cannot be held for that long: its host's delay would start late, and a pipeline that downloads from the
same host would wait for ever. So the lease ends with a *receipt* as its link: the page's own record, tracked. The
frontier finds it a duplicate, and saves a notice of that in the same commit. We acknowledge the notice once the page
is done. A run that gets the notice of another run's receipt fetches the page again.
"""

from __future__ import annotations

from .._native import Notice
from .._request import Entry
from ._record import Record, new_id
from ._run import Run


class Receipts:
    def __init__(self, run: Run) -> None:
        self._run = run
        # By their records' ids: the pages that are not done, each with its notice once that has come.
        self._open: dict[int, Notice | None] = {}
        # The pages that are done, and whose notices have yet to come.
        self._awaited: set[int] = set()

    @property
    def awaited(self) -> int:
        return len(self._awaited)

    def issue(self, record: Record) -> Entry:
        self._open[record.id] = None
        return record._replace(receipt=self._run.id).entry(track=new_id())

    def take_notice(self, record: Record, notice: Notice) -> None:
        if record.id in self._open:
            self._open[record.id] = notice
        else:
            self._awaited.discard(record.id)
            notice.acknowledge()

    def close(self, record: Record) -> None:
        if notice := self._open.pop(record.id, None):
            notice.acknowledge()
        else:
            self._awaited.add(record.id)
