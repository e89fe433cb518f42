"""The settings file, purposes, the blocklist and signing, and that the options are the command's."""

from __future__ import annotations

import dataclasses
import json
from pathlib import Path

import pytest

from conftest import Command, MakeSite
from polite_frontier import Frontier, InvalidInputError, NoTurnError, Page, Response, crawl
from polite_frontier._options import CrawlOptions, FrontierOptions
from spider_runs import SpiderRuns
from web import Answer, links


def test_a_settings_file_is_read_and_an_argument_beats_it(site: MakeSite, tmp_path: Path) -> None:
    web = site(
        {"/": links("/a", "/b", "/mine"), "/mine": Answer(b"<p>Mine", headers={"tdm-reservation": "1"})}
    )
    config = tmp_path / "crawl.toml"
    config.write_text(
        f'urls = ["{web.url}"]\nagent = "filebot"\ndelay = 0\nexclude = ["/a"]\npurpose = "ai-train"\nstate = "state"'
    )
    pages = {page.url.removeprefix(web.url): page for page in crawl(config=config, exclude=["/b"], text=True)}

    assert sorted(pages) == ["/", "/a", "/mine"]
    assert (pages["/mine"].usage["ai_train"], pages["/mine"].body, pages["/mine"].markdown) == (
        False,
        b"",
        None,
    )
    assert f"({web.url}/a)" in (pages["/"].markdown or "")
    assert web.visits[0].headers["user-agent"] == "filebot"
    assert (tmp_path / "state/FORMAT").exists()

    config.write_text("\nmax-dept = 1")
    with pytest.raises(InvalidInputError, match=r"line 2.*max-depth"):
        crawl(config=config, agent="mybot")


def test_a_page_has_every_field_of_the_line(site: MakeSite, command: Command, tmp_path: Path) -> None:
    run = command(
        "crawl",
        site({"/": links()}).url,
        "--delay",
        0,
        "--text",
        "--links",
        "--body",
        "--state",
        tmp_path / "state",
    )
    assert set(json.loads(run.stdout)) <= {field.name for field in dataclasses.fields(Page)} | {"input"}


def test_every_option_is_in_the_manual() -> None:
    manual = (Path(__file__).parents[3] / "docs/python.md").read_text()
    names = [*CrawlOptions.__annotations__, *FrontierOptions.__annotations__]
    assert [name for name in names if f"`{name}`" not in manual and f"`{name}=" not in manual] == []


def test_a_lease_is_signed_and_a_blocked_host_has_no_turn(command: Command, tmp_path: Path) -> None:
    key, blocklist = tmp_path / "key.pem", tmp_path / "list"
    command("key", "new", key)
    blocklist.write_text("b.test")
    with Frontier(
        "mybot", delay=0, signing_key=key, key_directory="https://bot.test", blocklist=blocklist
    ) as frontier:
        with frontier.turn("https://a.test/", lambda _: Response(404)) as lease:
            assert lease.headers["signature-agent"] == '"https://bot.test"'
            lease.finish(Response(200))
        with pytest.raises(NoTurnError, match="blocklist"):
            frontier.turn("https://www.b.test/", lambda _: Response(404))


def test_the_add_on_signs_and_keeps_to_the_blocklist(
    site: MakeSite, spiders: SpiderRuns, command: Command, tmp_path: Path
) -> None:
    web, key, blocklist = site({}), tmp_path / "key.pem", tmp_path / "list"
    command("key", "new", key)
    blocklist.write_text(f"{web.url}/shut")
    signing = {"POLITE_FRONTIER_SIGNING_KEY": key, "POLITE_FRONTIER_KEY_DIRECTORY": "https://bot.test"}
    spiders.run("Links", web.url + "/", web.url + "/shut", POLITE_FRONTIER_BLOCKLIST=blocklist, **signing)
    assert [visit.path for visit in web.visits if "signature" in visit.headers] == ["/robots.txt", "/"]
    assert web.pages == ["/"]
