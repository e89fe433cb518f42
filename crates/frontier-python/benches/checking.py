"""Checks URLs against real robots.txt files, with this package and with Protego in turn.

Usage: checking.py FOLDER. Its cases, each a file, an agent and some paths, are in `real-cases.jsonl` beside it.
"""

from __future__ import annotations

import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

from protego import Protego

from polite_frontier import robots

ROUNDS = 7


def seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def compare(what: str, count: int, ours: Callable[[], object], theirs: Callable[[], object]) -> None:
    rounds = [(seconds_of(ours), seconds_of(theirs)) for _ in range(ROUNDS)]
    our_time, their_time = (1e6 * statistics.median(times) / count for times in zip(*rounds, strict=True))
    ratios = [their_seconds / our_seconds for our_seconds, their_seconds in rounds]
    print(
        f"{what}: {our_time:.2f} µs, and {their_time:.2f} µs in Protego; "
        f"{statistics.median(ratios):.0f} times as fast ({min(ratios):.0f} to {max(ratios):.0f})"
    )


def main(folder: Path) -> None:
    cases = [json.loads(line) for line in (folder.parent / "real-cases.jsonl").read_text().splitlines()]
    files = {case["file"]: (folder / case["file"]).read_bytes() for case in cases}
    texts = {name: file.decode("utf-8-sig", errors="ignore") for name, file in files.items()}
    parsers = {name: Protego.parse(text) for name, text in texts.items()}
    checks = []
    for case in cases:
        name, agent = case["file"], case["agent"]
        rules = robots.parse(files[name], agent)
        checks += [(rules, parsers[name], agent, f"https://example.com{path}") for path in case["paths"]]
    print(f"{len(checks)} checks on {len(files)} files")

    def protego() -> object:
        return [parser.can_fetch(url, agent) for _, parser, agent, url in checks]

    compare("allows", len(checks), lambda: [rules.allows(url) for rules, _, _, url in checks], protego)
    compare("check", len(checks), lambda: [rules.check(url).allowed for rules, _, _, url in checks], protego)
    compare(
        "parse",
        len(files),
        lambda: [robots.parse(file, "benchbot") for file in files.values()],
        lambda: [Protego.parse(text) for text in texts.values()],
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
