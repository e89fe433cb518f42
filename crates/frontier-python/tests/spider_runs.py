"""Running the spiders of `spiders.py`, each in a process of its own, since a reactor cannot start twice."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass
class SpiderRun:
    process: subprocess.Popen[bytes]
    folder: Path

    def finish(self) -> SpiderRun:
        assert self.process.wait(timeout=90) == 0, self.log
        assert "Unhandled" not in self.log
        assert "Exception in callback" not in self.log
        assert "Error while" not in self.log
        return self

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    @property
    def log(self) -> str:
        return (self.folder / "log").read_text()

    @property
    def items(self) -> list[dict[str, Any]]:
        feed = self.folder / "items.jsonl"
        return [json.loads(line) for line in feed.read_text().splitlines()] if feed.exists() else []

    @property
    def stats(self) -> dict[str, Any]:
        stats: dict[str, Any] = json.loads((self.folder / "stats.json").read_text())
        return stats

    @property
    def files(self) -> list[int]:
        """For each item that asked for files, how many it got."""
        return [len(item["files"]) for item in self.items if "file_urls" in item]

    def values(self, key: str) -> list[Any]:
        return sorted(item[key] for item in self.items if key in item)


class SpiderRuns:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._runs: list[SpiderRun] = []

    def start(self, spider: str, *seeds: str, **settings: object) -> SpiderRun:
        folder = self._folder / f"run-{len(self._runs)}"
        folder.mkdir()
        line = [sys.executable, "-m", "spiders", spider, json.dumps(settings, default=str), *seeds]
        environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parent)}
        with (folder / "log").open("wb") as log:
            process = subprocess.Popen(line, cwd=folder, stdout=log, stderr=log, env=environment)
        self._runs.append(SpiderRun(process, folder))
        return self._runs[-1]

    def run(self, spider: str, *seeds: str, **settings: object) -> SpiderRun:
        return self.start(spider, *seeds, **settings).finish()

    def kill_all(self) -> None:
        for run in self._runs:
            run.kill()
