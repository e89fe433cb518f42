"""One local file of a feed, which can be made safe after any item, and be continued by a later run."""

from __future__ import annotations

import csv
import io
import os
from pathlib import Path
from typing import IO, Any, cast

from scrapy.exporters import BaseItemExporter, CsvItemExporter, JsonItemExporter, XmlItemExporter
from scrapy.extensions.feedexport import FeedSlot, FileFeedStorage
from scrapy.extensions.postprocessing import PostProcessingManager

from .._errors import InvalidInputError
from ._feed_ledger import Ledger, Progress, digest_before


class _Members(io.RawIOBase):
    """What an exporter writes to. A compressed file is a run of members, each of which is whole by itself."""

    def __init__(self, file: IO[bytes], options: dict[str, Any]) -> None:
        self._file, self._options = file, options
        self._member: PostProcessingManager | None = None
        self._position = file.tell()
        self.is_muted = False

    def writable(self) -> bool:
        return True

    def seekable(self) -> bool:
        """A text stream writes a byte order mark unless it can tell that it is past the start."""
        return True

    def tell(self) -> int:
        return self._position

    def write(self, data: Any) -> int:
        if not self.is_muted:
            if self._member is None and self._options.get("postprocessing"):
                self._member = PostProcessingManager(
                    self._options["postprocessing"], self._file, self._options
                )
            (self._member or self._file).write(data)
            self._position += len(data)
        return len(data)

    def end_member(self) -> None:
        if self._member is not None:
            self._member.close()
            self._member = None


class SafeSlot(FeedSlot):
    """`may_overwrite` is false in a resumed crawl, whose feeds hold the items of pages that are done."""

    def __init__(self, plain: FeedSlot, ledger: Ledger, may_overwrite: bool) -> None:
        vars(self).update(vars(plain))
        self._path = Path(cast("FileFeedStorage", plain.storage).path).absolute()
        self._ledger = ledger
        self._overwrites = may_overwrite and bool(self.feed_options.get("overwrite"))
        self._progress = Progress()
        self._safe_count = 0
        self._raw: IO[bytes] | None = None

    def check(self) -> None:
        """Raises if the file holds something that it cannot continue."""
        if self._path.exists() and not self._overwrites:
            with self._path.open("rb") as file:
                self._progress_of(file)

    def start_exporting(self) -> None:
        if self._raw is not None:
            return
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._raw = raw = self._path.open("a+b")
        self._progress = progress = Progress() if self._overwrites else self._progress_of(raw)
        raw.truncate(progress.length)
        raw.seek(progress.length)
        self._members = _Members(raw, self.feed_options)
        self.file = cast("IO[bytes]", self._members)
        self.exporter = self._new_exporter(self._members)
        self._members.is_muted = progress.length > 0
        self.exporter.start_exporting()
        self._members.is_muted = False
        if isinstance(self.exporter, JsonItemExporter):
            self.exporter.first_item = progress.items == 0
        if isinstance(self.exporter, CsvItemExporter) and progress.items > 0:
            self.exporter._headers_not_written = False
            self.exporter.fields_to_export = self.exporter.fields_to_export or progress.fields
        progress.ending, progress.is_open = self._ending().hex(), True
        self._ledger.files[str(self._path)] = progress
        self._ledger.batches[self.uri_template] = self.batch_id
        self._sync(raw)
        self._ledger.save()

    def make_safe(self) -> bool:
        """Returns whether the ledger has changed."""
        if self._raw is None or self.itemcount == self._safe_count:
            return False
        self._progress.items += self.itemcount - self._safe_count
        self._safe_count = self.itemcount
        if isinstance(self.exporter, CsvItemExporter) and self.exporter._autodetected_fields:
            self._progress.fields = list(self.exporter.fields_to_export or ())
        self._sync(self._raw)
        return True

    def finish_exporting(self) -> None:
        if self._raw is None or self.exporter is None:
            return
        self.make_safe()
        self._ledger.save()
        self._members.is_muted = True
        self.exporter.finish_exporting()
        with self._raw as raw:
            raw.write(bytes.fromhex(self._progress.ending))
            raw.flush()
            os.fsync(raw.fileno())
        self._progress.is_open = False
        if self.feed_options["batch_item_count"]:
            # No later run writes to this batch.
            del self._ledger.files[str(self._path)]
        self._ledger.save()

    def _sync(self, raw: IO[bytes]) -> None:
        self._members.end_member()
        raw.flush()
        os.fsync(raw.fileno())
        self._progress.length = raw.tell()
        self._progress.digest = digest_before(raw, raw.tell())

    def _new_exporter(self, file: _Members) -> BaseItemExporter:
        options = self.feed_options
        return self._get_exporter(
            cast("IO[bytes]", file),
            options["format"],
            fields_to_export=options["fields"],
            encoding=options["encoding"],
            indent=options["indent"],
            **options["item_export_kwargs"],
        )

    def _ending(self) -> bytes:
        """What the exporter writes at the end, as it goes into the file."""
        written = io.BytesIO()
        members = _Members(written, self.feed_options)
        exporter = self._new_exporter(members)
        members.is_muted = True
        exporter.start_exporting()
        members.is_muted = False
        exporter.finish_exporting()
        members.end_member()
        return written.getvalue()

    def _progress_of(self, file: IO[bytes]) -> Progress:
        """For a file that the ledger does not know, all of it is kept."""
        known, size = self._ledger.files.get(str(self._path)), os.fstat(file.fileno()).st_size
        if known is not None and known.describes(file):
            return known
        kind = self.exporters[self.format]
        is_csv, is_compressed = issubclass(kind, CsvItemExporter), self.feed_options.get("postprocessing")
        if size > 0 and (issubclass(kind, JsonItemExporter | XmlItemExporter) or (is_csv and is_compressed)):
            raise InvalidInputError(
                f"the feed {self._path} holds a document that this crawl cannot continue; move it aside"
            )
        return Progress(size, items=min(size, 1), fields=self._header() if is_csv and size > 0 else None)

    def _header(self) -> list[str] | None:
        arguments = self.feed_options["item_export_kwargs"]
        if not arguments.get("include_headers_line", True):
            return None
        with self._path.open(encoding=self.feed_options["encoding"] or "utf-8-sig", newline="") as text:
            return next(csv.reader(text, delimiter=arguments.get("delimiter", ",")), None)
