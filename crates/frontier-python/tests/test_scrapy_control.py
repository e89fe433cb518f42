"""What the add-on must do as plain Scrapy does, with plain Scrapy as the control wherever that can be one."""

from __future__ import annotations

import gzip
import json
from pathlib import Path

import pytest

from conftest import MakeSite
from polite_frontier import Frontier, Request, Response
from polite_frontier._native import Reply
from polite_frontier._request import Entry
from polite_frontier._waiting import wait
from spider_runs import SpiderRuns
from web import Answer, links, moved, rules, wait_until

PLAIN = {"ADDONS": None, "ROBOTSTXT_OBEY": True}
BOTH = pytest.mark.parametrize("part", [PLAIN, {}], ids=["plain", "add-on"])
CHALLENGE = '<meta http-equiv="refresh" content="0; url=/captcha"><script>window._cf_chl_opt = {}</script>'


def test_robots_txt_goes_by_the_proxy_of_its_request_after_a_restart_too(
    site: MakeSite, spiders: SpiderRuns, tmp_path: Path
) -> None:
    web = site({})
    proxy = site({web.url + "/robots.txt": [Answer(status=503), rules()]})
    settings = {
        "OWN_PROXY": proxy.url.replace("//", "//ann:pw@"),
        "HTTPPROXY_ENABLED": True,
        "JOBDIR": tmp_path / "job",
    }
    spiders.run("Proxied", web.url + "/", POLITE_FRONTIER_MAX_WAIT=0, **settings)
    assert spiders.run("Proxied", **settings).values("page") == ["/"]
    assert web.visits == []
    assert [visit.path.removeprefix(web.url) for visit in proxy.visits] == ["/robots.txt", "/robots.txt", "/"]
    assert all("proxy-authorization" in visit.headers for visit in proxy.visits)


def test_a_public_robots_txt_cannot_redirect_to_a_private_address(
    site: MakeSite, spiders: SpiderRuns
) -> None:
    proxy = site({"http://public.test/robots.txt": moved("http://127.0.0.1:1/admin")})
    spiders.run("Proxied", "http://public.test/", OWN_PROXY=proxy.url, HTTPPROXY_ENABLED=True)
    assert proxy.pages == ["http://public.test/robots.txt", "http://public.test/"]


def test_a_queued_redirect_holds_no_secret_that_a_middleware_adds(
    site: MakeSite, spiders: SpiderRuns, tmp_path: Path
) -> None:
    pause = Answer(status=302, headers={"Location": "/in", "Retry-After": "2"})
    web = site({"/": Answer(status=302, headers={"Location": "/next", "Set-Cookie": "s=7"}), "/next": pause})
    settings = {
        "HTTPAUTH_USER": "ann",
        "HTTPAUTH_PASS": "pw",
        "HTTPAUTH_DOMAIN": web.url.removeprefix("http://"),
        "JOBDIR": tmp_path / "job",
    }
    spiders.run("Links", web.url + "/", POLITE_FRONTIER_MAX_WAIT=0.5, **settings)
    assert {"authorization", "cookie"} <= web.visits[-1].headers.keys()
    with Frontier("testbot", tmp_path / "job", delay=0) as frontier, next(frontier) as lease:
        [headers] = json.loads(lease.data.removeprefix(b"scrapy 1 "))["request"]["headers"].values()
        lease.release()
    # The names are in base64.
    assert {name["bytes"] for name, _ in headers}.isdisjoint({"QXV0aG9yaXphdGlvbg==", "Q29va2ll"})
    spiders.run("Links", **settings)
    assert (web.visits[-1].path, "authorization" in web.visits[-1].headers) == ("/in", True)


def test_the_spiders_state_outlasts_a_kill(site: MakeSite, spiders: SpiderRuns, tmp_path: Path) -> None:
    web = site({"/robots.txt": rules("Crawl-delay: 0.05")})
    first = spiders.start("Counting", web.url + "/1", JOBDIR=tmp_path / "job")
    wait_until(lambda: "/10" in web.pages)
    first.kill()
    second = spiders.run("Counting", web.url + "/1", JOBDIR=tmp_path / "job")
    assert set(first.values("page") + second.values("page")) == set(range(1, 31))


def test_requests_in_memory_come_again_despite_a_projects_own_filter(
    site: MakeSite, spiders: SpiderRuns, tmp_path: Path
) -> None:
    kept = [f"/memory/{number}" for number in range(4)]
    web = site({"/robots.txt": rules("Crawl-delay: 0.3"), "/": links(*kept)})
    settings = {"JOBDIR": tmp_path / "job", "DUPEFILTER_CLASS": "spiders.OwnFilter"}
    first = spiders.start("Lambdas", web.url + "/", **settings)
    wait_until(lambda: kept[0] in web.pages)
    first.kill()
    assert set(kept) <= set(spiders.run("Lambdas", web.url + "/", **settings).values("page"))


@BOTH
def test_a_post_that_plain_scrapy_has_finished_is_not_sent_again(
    site: MakeSite, spiders: SpiderRuns, tmp_path: Path, part: dict[str, object]
) -> None:
    web = site({})
    spiders.run("Posting", web.url + "/pay", JOBDIR=tmp_path / "job", **PLAIN)
    spiders.run("Posting", web.url + "/pay", JOBDIR=tmp_path / "job", **part)
    assert web.pages == ["/pay"]


@BOTH
def test_a_request_can_ask_for_more_tries(
    site: MakeSite, spiders: SpiderRuns, part: dict[str, object]
) -> None:
    web = site({"/often": Answer(status=503, headers={"Retry-After": "0"})})
    run = spiders.run("NoRetries", web.url + "/often", **part)
    assert (len(web.pages), run.stats["retry/count"], len(run.values("failed"))) == (6, 5, 1)


@BOTH
def test_a_full_cache_replays_while_the_site_is_down(
    site: MakeSite, spiders: SpiderRuns, tmp_path: Path, part: dict[str, object]
) -> None:
    web = site({"/": links("/a", "/hop"), "/hop": moved("/b")})
    cache = {"HTTPCACHE_ENABLED": True, "HTTPCACHE_DIR": tmp_path / "cache", **part}
    spiders.run("Links", web.url + "/", **cache)
    web.close()
    assert spiders.run("Links", web.url + "/", JOBDIR="job", **cache).values("page") == ["/", "/a", "/b"]


def test_a_challenge_is_neither_followed_nor_parsed(site: MakeSite, spiders: SpiderRuns) -> None:
    web = site({"/": Answer(gzip.compress(CHALLENGE.encode()), headers={"Content-Encoding": "gzip"})})
    run = spiders.run("Links", web.url + "/", RETRY_TIMES=1)
    assert (web.pages, run.items) == (["/", "/"], [{"failed": ["/", "IgnoreRequest"]}])
    assert web.gaps()[1] >= 1


def test_the_receipts_and_tickets_of_format_2_are_dealt_with(
    site: MakeSite, spiders: SpiderRuns, tmp_path: Path
) -> None:
    web = site({})

    def data(path: str, **fields: object) -> bytes:
        return b"scrapy 1 " + json.dumps({"url": web.url + path, "id": 1, **fields}).encode()

    with Frontier("testbot", tmp_path / "job", delay=0) as frontier:
        frontier.add(
            [web.url + "/open", Request(web.url + "/media", priority=-1, data=data("/media", ticket=7))]
        )
        next(frontier).finish(Response(404))
        receipt = Entry(web.url + "/open", data=data("/open", request={}, receipt=7), track=1)
        wait(next(frontier)._inner.finish(Reply(web.url + "/open", 200, []), [receipt], False))
    assert spiders.run("Links", JOBDIR=tmp_path / "job").values("page") == web.pages == ["/open"]
