"""Scores `--text` on a checkout of scrapinghub/article-extraction-benchmark, and times it beside trafilatura.

Usage: text.py CHECKOUT. It needs nginx, and PyPI's trafilatura and markdown-it-py.
"""

from __future__ import annotations

import gzip
import html
import importlib
import json
import re
import sys
import tempfile
import time
from pathlib import Path

from local import FRONTIER, measure, nginx

ROUNDS = 3


def plain(markdown: str) -> str:
    renderer = importlib.import_module("markdown_it").MarkdownIt().enable("table")
    return html.unescape(re.sub(r"<[^>]*>", "", renderer.render(markdown)))


def ours(pages: dict[str, str], folder: Path) -> tuple[dict[str, str], float]:
    """The texts, and the CPU time of the whole crawl."""
    (folder / "site").mkdir()
    for name, page in pages.items():
        (folder / f"site/{name}.html").write_text(page)
    with nginx(folder, tls=False) as port:
        seeds = [f"http://127.0.0.1:{port}/{name}.html" for name in pages]
        crawl = [
            FRONTIER,
            "crawl",
            "--delay=0",
            "--max-depth=0",
            "--text",
            f"--output={folder}/lines",
            *seeds,
        ]
        seconds = min(measure([*crawl, f"--state={folder}/{number}"]).cpu_seconds for number in range(ROUNDS))
    lines = map(json.loads, (folder / "lines").read_bytes().splitlines())
    return {Path(line["url"]).stem: plain(line.get("text", "")) for line in lines}, seconds


def trafilaturas(pages: dict[str, str]) -> tuple[dict[str, str], float]:
    extract, times = importlib.import_module("trafilatura").extract, []
    for _ in range(ROUNDS):
        began = time.process_time()
        texts = {name: extract(page, include_comments=False) or "" for name, page in pages.items()}
        times.append(time.process_time() - began)
    return texts, min(times)


def main() -> None:
    checkout = Path(sys.argv[1])
    sys.path.append(str(checkout))
    evaluate, truth = (
        importlib.import_module("evaluate").evaluate,
        json.loads((checkout / "ground-truth.json").read_text()),
    )
    pages = {
        name: gzip.decompress((checkout / f"html/{name}.html.gz").read_bytes()).decode() for name in truth
    }
    with tempfile.TemporaryDirectory() as folder:
        results = {"frontier": ours(pages, Path(folder)), "trafilatura": trafilaturas(pages)}
    for tool, (texts, seconds) in results.items():
        score = evaluate(truth, {name: {"articleBody": text} for name, text in texts.items()}, 0)
        print(f"{tool}: F1 {score['f1']:.3f}, {len(pages) / seconds:.0f} pages for each second of CPU")


if __name__ == "__main__":
    main()
