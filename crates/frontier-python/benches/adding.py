"""Adds a million URLs on 10,000 hosts to a folder, from Rust and from Python in turn, and compares the times.

Each makes one call of `add` with a list that is already in memory, and waits until all is saved.
"""

from __future__ import annotations

import random
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from polite_frontier import Frontier

URLS, HOSTS, ROUNDS = 1_000_000, 10_000, 5
RUST = ["cargo", "bench", "--quiet", "--package", "frontier-python", "--bench", "add", "--"]


def from_python(urls: list[str], folder: Path) -> float:
    with Frontier("benchbot", folder) as frontier:
        start = time.perf_counter()
        added = frontier.add(urls)
        seconds = time.perf_counter() - start
    assert added.new == len(urls)
    return seconds


def main() -> None:
    dice = random.Random(1)
    urls = [
        f"https://www.site{n % HOSTS}.com/news/world/{dice.getrandbits(64):016x}-{n}.html"
        for n in range(URLS)
    ]
    rust, python = [], []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "urls").write_text("\n".join(urls))
        for number in range(ROUNDS):
            line = [*RUST, str(folder / "urls"), str(folder / f"rust-{number}")]
            rust.append(float(subprocess.check_output(line, cwd=Path(__file__).parent)))
            python.append(from_python(urls, folder / f"python-{number}"))
    ratios = [ours / theirs for ours, theirs in zip(python, rust, strict=True)]
    print(f"Rust: {statistics.median(rust):.2f} s; Python: {statistics.median(python):.2f} s")
    print(
        f"Python takes {statistics.median(ratios):.2f} times as long ({min(ratios):.2f} to {max(ratios):.2f})"
    )


if __name__ == "__main__":
    main()
