"""Keeping a durable crawl's feeds in step with its pages, or refusing those that cannot be."""

from __future__ import annotations

import json
import os
from pathlib import Path, PurePath
from types import SimpleNamespace
from typing import Any, cast
from urllib.parse import urlsplit

from scrapy import Spider, exporters, signals
from scrapy.crawler import Crawler
from scrapy.extensions import postprocessing
from scrapy.extensions.feedexport import (
    FeedExporter,
    FeedSlot,
    FileFeedStorage,
    StdoutFeedStorage,
    apply_uri_params,
)
from scrapy.utils.misc import load_object

from .._errors import InvalidInputError
from ._feed_ledger import Ledger
from ._feed_slot import SafeSlot

CONTINUABLE = (
    exporters.JsonLinesItemExporter,
    exporters.CsvItemExporter,
    exporters.JsonItemExporter,
    exporters.XmlItemExporter,
    exporters.PickleItemExporter,
    exporters.MarshalItemExporter,
)
# Their files may be runs of members.
COMPRESSORS = (postprocessing.GzipPlugin, postprocessing.Bz2Plugin, postprocessing.LZMAPlugin)
# A torn line is looked for in so many bytes at the end of a file.
LONGEST_LINE = 64 << 20


class Feeds:
    """It raises `InvalidInputError` for a feed that a crash would cost items. `folder` is for its ledger."""

    def __init__(
        self, crawler: Crawler, exporter: FeedExporter, spider: Spider, folder: Path, is_new: bool
    ) -> None:
        self._exporter, self._is_new = exporter, is_new
        self._start_plain_batch = exporter._start_new_batch
        self._synced: dict[str, int] = {}
        self._ledger: Ledger | None = None
        slots = [self._batch_after(0, uri, spider) for uri in exporter.feeds]
        for slot in slots:
            _refuse_if_unsafe(slot)
        self.has_compressed = any(slot.feed_options.get("postprocessing") for slot in slots)
        if any(_needs_the_ledger(slot) for slot in slots):
            self._ledger = Ledger(folder)
            self._ledger.close_torn_files()
            if is_new:
                self._ledger.batches.clear()
            crawler.signals.connect(self._ledger.close, signals.feed_exporter_closed)
        for slot in slots:
            first = self._start_batch(1, slot.uri, slot.feed_options, spider, slot.uri_template)
            if isinstance(first, SafeSlot):
                first.check()
        exporter._start_new_batch = self._start_batch  # type: ignore[method-assign]

    def make_safe(self) -> None:
        """Every item that has been exported so far then outlasts a crash."""
        slots = self._exporter.slots
        changed = [slot.make_safe() for slot in slots if isinstance(slot, SafeSlot)]
        if self._ledger and any(changed):
            self._ledger.save()
        for slot in slots:
            if not isinstance(slot, SafeSlot) and slot.file and self._synced.get(slot.uri) != slot.itemcount:
                self._synced[slot.uri] = slot.itemcount
                slot.file.flush()
                if _is_a_regular_file(slot):
                    os.fsync(slot.file.fileno())

    def _batch_after(self, number: int, template: str, spider: Spider) -> FeedSlot:
        options, last = self._exporter.feeds[template], cast("FeedSlot", SimpleNamespace(batch_id=number))
        uri = apply_uri_params(template, self._exporter._get_uri_params(spider, options["uri_params"], last))
        return self._start_plain_batch(number + 1, uri, options, spider, template)

    def _start_batch(
        self, batch_id: int, uri: str, feed_options: dict[str, Any], spider: Spider, uri_template: str
    ) -> FeedSlot:
        slot = self._start_plain_batch(batch_id, uri, feed_options, spider, uri_template)
        if self._ledger and _needs_the_ledger(slot):
            if batch_id == 1 and feed_options["batch_item_count"]:
                slot = self._batch_after(self._ledger.batches.get(uri_template, 0), uri_template, spider)
            return SafeSlot(slot, self._ledger, may_overwrite=self._is_new)
        if _is_a_regular_file(slot) and not (self._is_new and feed_options.get("overwrite")):
            storage = cast("FileFeedStorage", slot.storage)
            storage.write_mode = "ab"
            _mend_last_line(Path(storage.path))
        return slot


def _is_a_regular_file(slot: FeedSlot) -> bool:
    if not isinstance(slot.storage, FileFeedStorage):
        return False
    path = Path(slot.storage.path)
    return path.is_file() or not path.exists()


def _needs_the_ledger(slot: FeedSlot) -> bool:
    """Plain JSON Lines can simply be appended to, even by several processes."""
    options = slot.feed_options
    is_lines = issubclass(slot.exporters[slot.format], exporters.JsonLinesItemExporter)
    is_plain = is_lines and not options.get("postprocessing") and not options["batch_item_count"]
    return _is_a_regular_file(slot) and not is_plain


def _refuse_if_unsafe(slot: FeedSlot) -> None:
    plugins = [load_object(plugin) for plugin in slot.feed_options.get("postprocessing") or ()]
    is_concatenable = (
        all(plugin in COMPRESSORS for plugin in plugins) and "lzma_format" not in slot.feed_options
    )
    if type(slot.storage) not in (FileFeedStorage, StdoutFeedStorage):
        weakness = "is stored only as it ends"
    elif len(plugins) > 1 or not is_concatenable or (plugins and not _is_a_regular_file(slot)):
        weakness = "is post-processed in a way that holds items back"
    elif not issubclass(slot.exporters[slot.format], CONTINUABLE):
        weakness = "has a format that cannot be continued"
    else:
        return
    # The rest of its URI may hold a password.
    name = PurePath(urlsplit(slot.uri).path).name
    raise InvalidInputError(
        f"the feed {name} {weakness}, so a crash would lose the items of pages that are done; write JSON Lines, "
        "CSV, JSON or XML to a local file, gzipped or not, and move that when the crawl has ended"
    )


def _mend_last_line(path: Path) -> None:
    """A line that a crash has torn is cut off, since its page comes again."""
    if not path.exists():
        return
    with path.open("a+b") as file:
        size = file.seek(0, os.SEEK_END)
        if size == 0 or os.pread(file.fileno(), 1, size - 1) == b"\n":
            return
        file.seek(max(size - LONGEST_LINE, 0))
        last = file.read().rpartition(b"\n")[2]
        try:
            json.loads(last.decode("latin-1"))
        except ValueError:
            if last.startswith(b"{"):
                file.truncate(size - len(last))
                return
        file.write(b"\n")
