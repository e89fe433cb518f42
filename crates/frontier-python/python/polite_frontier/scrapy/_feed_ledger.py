"""How much of each feed is safe, so that a later run can cut off the rest and go on. This is a stored format."""

from __future__ import annotations

import fcntl
import hashlib
import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import IO

from .._errors import StateInUseError
from ._files import replace_file

# So many bytes before the safe length tell whether a file is still the one that we wrote.
CHECKED = 4096


@dataclass
class Progress:
    """One file as of the last checkpoint.

    Attributes:
        ending: In hex, the bytes that close the document at `length`.
        fields: The columns of a CSV file, if they were taken from its first item.
        is_open: The file may lack its ending, and have a torn item after `length`.
    """

    length: int = 0
    digest: str = ""
    items: int = 0
    ending: str = ""
    fields: list[str] | None = None
    is_open: bool = True

    def describes(self, file: IO[bytes]) -> bool:
        size = os.fstat(file.fileno()).st_size
        has_its_size = size >= self.length if self.is_open else size == self.length + len(self.ending) // 2
        return has_its_size and digest_before(file, self.length) == self.digest


def digest_before(file: IO[bytes], length: int) -> str:
    start = max(length - CHECKED, 0)
    return hashlib.sha256(os.pread(file.fileno(), length - start, start)).hexdigest()


class Ledger:
    """It is read, and held against other processes, only once a feed needs it.

    Attributes:
        files: By absolute path.
        batches: The number of the last batch of each feed, by its URI as the settings give it.
    """

    def __init__(self, folder: Path) -> None:
        self._path = folder / "feeds.json"
        self._lock = (folder / "feeds.lock").open("ab")
        try:
            fcntl.lockf(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            self._lock.close()
            why = f"another process keeps its feeds' progress in {folder}; give each its own JOBDIR and its own feeds"
            raise StateInUseError(why) from None
        saved = json.loads(self._path.read_bytes()) if self._path.exists() else {"files": {}, "batches": {}}
        self.files = {path: Progress(**fields) for path, fields in saved["files"].items()}
        self.batches: dict[str, int] = saved["batches"]

    def close_torn_files(self) -> None:
        """Makes each file well formed that a run has left open. A later run may write under another name."""
        self.files = {path: progress for path, progress in self.files.items() if Path(path).exists()}
        for path, progress in self.files.items():
            if progress.is_open:
                with Path(path).open("a+b") as file:
                    if progress.describes(file):
                        file.truncate(progress.length)
                        file.write(bytes.fromhex(progress.ending))
                progress.is_open = False

    def save(self) -> None:
        files = {path: asdict(progress) for path, progress in self.files.items()}
        replace_file(self._path, json.dumps({"files": files, "batches": self.batches}).encode())

    def close(self) -> None:
        self._lock.close()
