"""The Rust crawler's pages."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from conftest import Command, MakeSite
from polite_frontier import Frontier, InvalidInputError, crawl
from web import Answer, links, moved, rules


def test_pages_come_with_their_text_and_links(site: MakeSite) -> None:
    latin_1 = {"Content-Type": "text/html; charset=iso-8859-1"}
    home = Answer(
        '<title>Café</title><a href="/a">one</a><a href="/shut">two</a>'.encode("latin-1"), headers=latin_1
    )
    web = site(
        {"/robots.txt": rules("Disallow: /shut", "Crawl-delay: 0.1"), "/": home, "/a": Answer(status=404)}
    )
    first, second = crawl(web.url, agent="testbot", delay=0, links=True, headers={"X-Key": "7"})

    assert (first.url, first.status, first.title, first.body) == (web.url + "/", 200, "Café", home.body)
    assert "Café" in (first.text or "")
    assert first.headers["content-type"] == latin_1["Content-Type"]
    assert [(link.url, link.text) for link in first.links] == [
        (web.url + "/a", "one"),
        (web.url + "/shut", "two"),
    ]
    assert (second.status, second.depth, second.referrer) == (404, 1, first.url)
    assert min(web.gaps()) >= 0.1
    assert web.visits[1].headers["x-key"] == "7"


def test_each_row_comes_back_once_whatever_becomes_of_it(site: MakeSite, tmp_path: Path) -> None:
    web = site({"/robots.txt": rules("Disallow: /shut"), "/hop": moved("/b")})
    rows: list[dict[str, Any]] = [{"url": web.url + path} for path in ("/a", "/a", "/shut", "/hop")]
    rows += [{"url": "ftp://127.0.0.1/"}, {"name": "no URL"}]
    rows = [{**row, "id": number, "more": [2**70, None, "é"]} for number, row in enumerate(rows)]

    def run() -> list[tuple[dict[str, Any], str]]:
        pages = crawl(iter(rows), agent="testbot", state=tmp_path, delay=0, allow_private=True)
        return sorted(((page.row, page.fate) for page in pages if page.row), key=lambda it: it[0]["id"])

    assert run() == list(
        zip(rows, ["done", "duplicate", "denied", "done", "refused", "refused"], strict=True)
    )
    assert run() == []


def test_the_page_in_hand_at_a_break_comes_again_and_loses_no_try(site: MakeSite, tmp_path: Path) -> None:
    web = site({"/": links("/a", "/b")})
    for page in crawl(web.url, agent="testbot", state=tmp_path, delay=0, max_tries=1):
        if page.url.endswith("/a"):
            break
    rest = [page.url for page in crawl(agent="testbot", state=tmp_path, delay=0)]
    assert rest == [web.url + "/a", web.url + "/b"]


def test_pages_can_be_awaited(site: MakeSite, tmp_path: Path) -> None:
    web = site({"/": links("/a"), "/a": links("/b")})

    async def main() -> list[int]:
        async with crawl(web.url, agent="testbot", state=tmp_path, delay=0, max_depth=1) as pages:
            return [page.depth async for page in pages]

    assert asyncio.run(main()) == [0, 1]
    with Frontier("testbot", tmp_path) as frontier:
        assert frontier.stats().done == 2


def test_a_list_is_not_trusted_with_private_addresses_or_headers(site: MakeSite) -> None:
    web = site({})
    [page] = crawl([web.url], agent="testbot", delay=0)
    assert (page.fate, web.visits) == ("failed", [])

    for header_for, sent in [(None, None), (["*"], "7")]:
        list(
            crawl(
                [web.url],
                agent="testbot",
                delay=0,
                allow_private=True,
                headers={"X-Key": "7"},
                header_for=header_for,
            )
        )
        assert web.visits[-1].headers.get("x-key") == sent


def test_a_bad_seed_raises_and_lets_go_of_the_state(tmp_path: Path) -> None:
    def broken() -> Iterator[dict[str, str]]:
        yield {"url": "http://127.0.0.1/"}
        raise LookupError("the caller's own")

    cases: list[tuple[Any, type[Exception]]] = [
        ("ftp://127.0.0.1/", InvalidInputError),
        (["ftp://127.0.0.1/"], InvalidInputError),
        ([7], TypeError),
        ([{"url": "http://127.0.0.1/", "when": object()}], TypeError),
        (broken(), LookupError),
    ]
    for seeds, error in cases:
        with pytest.raises(error):
            crawl(seeds, agent="testbot", state=tmp_path)


def test_the_crawlers_warnings_reach_logging(tmp_path: Path, caplog: pytest.LogCaptureFixture) -> None:
    for pattern in ("old", "new"):
        crawl(agent="testbot", state=tmp_path, exclude=[pattern]).close()
    [record] = caplog.records
    assert (record.name, record.levelname) == ("polite_frontier", "WARNING")
    assert "'old' is dropped" in record.getMessage()


def test_the_command_changes_the_scope_of_a_running_crawl(
    site: MakeSite, command: Command, tmp_path: Path
) -> None:
    web = site({"/": links("/a", "/b")})
    with crawl(web.url, agent="testbot", state=tmp_path, delay=0) as pages:
        assert next(pages).depth == 0
        assert json.loads(command("scope", "--state", tmp_path, "--exclude", "/b", "--json").stdout)[
            "exclude"
        ]
        assert pages.frontier.stats().hosts == 1
        list(pages)
    assert web.pages == ["/", "/a"]
