"""With a state on disk, a feed has the items of every page that is done, and stays well formed."""

from __future__ import annotations

import csv
import gzip
import json
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pytest

from conftest import MakeSite
from spider_runs import SpiderRuns
from web import links, rules, wait_until

PAGES = [f"/{number}" for number in range(40)]
FORMATS = ("jsonlines", "csv", "json", "xml")
GZIP: dict[str, Any] = {"postprocessing": ["scrapy.extensions.postprocessing.GzipPlugin"]}


def pages_in(path: Path) -> list[str]:
    text = (gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()).decode()
    if ".xml" in path.name:
        return [page.text or "" for page in ElementTree.fromstring(text).iter("page")]
    if ".csv" in path.name:
        return [row["page"] for row in csv.DictReader(text.splitlines())]
    items = map(json.loads, text.splitlines()) if ".jsonlines" in path.name else json.loads(text)
    return [item["page"] for item in items]


def test_every_local_feed_is_whole_after_kills_and_a_further_run(
    site: MakeSite, spiders: SpiderRuns, tmp_path: Path
) -> None:
    web = site({"/robots.txt": rules("Crawl-delay: 0.1"), "/": links(*PAGES)})
    variants: dict[str, dict[str, object]] = {
        "plain.{}": {},
        "packed.{}.gz": GZIP,
        "fresh.{}": {"overwrite": True},
        "numbered-%(batch_id)d.{}": {"batch_item_count": 7},
        "timed-%(batch_time)s.{}.gz": {"batch_item_count": 7, **GZIP},
    }
    feeds = {
        str(tmp_path / kind / name.format(kind)): {"format": kind, **options}
        for kind in FORMATS
        for name, options in variants.items()
    }
    for visits in (14, 28):
        run = spiders.start("Links", web.url + "/", JOBDIR=tmp_path / "job", FEEDS=feeds)
        wait_until(lambda: len(web.pages) >= visits or run.process.poll() is not None)  # noqa: B023
        run.kill()
    for seed in ("/", "/later"):
        spiders.run("Links", web.url + seed, JOBDIR=tmp_path / "job", FEEDS=feeds)
    for kind in FORMATS:
        for name in ("plain", "packed", "fresh", "numbered", "timed"):
            files = [pages_in(path) for path in (tmp_path / kind).glob(f"{name}*")]
            assert {page for file in files for page in file} == {"/", "/later", *PAGES}, (kind, name)
            assert len(files) == 1 or max(map(len, files)) == 7


@pytest.mark.parametrize(
    ("uri", "options", "words"),
    [
        ("ftp://ann:pw@127.0.0.1:1/o.jsonl", {"format": "jsonlines"}, "o.jsonl is stored only as it ends"),
        ("o.gz", {"format": "csv", "postprocessing": GZIP["postprocessing"] * 2}, "o.gz is post-processed"),
        ("{folder}/taken.json", {"format": "json"}, "cannot continue; move it aside"),
    ],
)
def test_a_feed_that_cannot_be_made_safe_is_refused(
    site: MakeSite, spiders: SpiderRuns, tmp_path: Path, uri: str, options: dict[str, object], words: str
) -> None:
    web = site({})
    (tmp_path / "taken.json").write_text("[1]")
    run = spiders.start("Links", web.url + "/", JOBDIR="job", FEEDS={uri.format(folder=tmp_path): options})
    run.process.wait(timeout=60)
    assert (words in run.log, web.visits, (tmp_path / "taken.json").read_text()) == (True, [], "[1]")
