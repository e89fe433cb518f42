"""A spider's requests behave as they do without the add-on."""

from __future__ import annotations

from pathlib import Path

import pytest

from conftest import MakeSite
from spider_runs import SpiderRuns
from web import Answer, links, moved, rules

EITHER_STATE = pytest.mark.parametrize("job", [None, "job"], ids=["memory", "folder"])


@EITHER_STATE
def test_all_that_rides_on_a_request_arrives_as_without_the_add_on(
    site: MakeSite, spiders: SpiderRuns, job: str | None
) -> None:
    seen = []
    for settings in ({"ADDONS": None}, {"JOBDIR": job}):
        web = site({"/": Answer(headers={"Set-Cookie": "session=7"})})
        run = spiders.run("Parcels", web.url + "/", **settings)
        sent = {it.path: it.headers for it in web.visits}
        assert sent["/parcel"]["x-note"] == "kept"
        assert sorted(sent["/cookie"]["cookie"].split("; ")) == ["given=yes", "session=7"]
        requests = sorted((it.method, it.path, it.body) for it in web.visits if it.path != "/robots.txt")
        seen.append((requests, run.values("parcel"), run.values("noted"), run.stats["dupefilter/filtered"]))

    without, with_add_on = seen
    assert with_add_on == without
    assert [body for method, _, body in with_add_on[0] if method == "POST"] == [b"a=1", b"a=2", b'{"a": 3}']
    assert "polite_frontier/kept_in_memory" not in run.stats


@EITHER_STATE
def test_a_start_url_is_no_duplicate_of_a_link_to_it(
    site: MakeSite, spiders: SpiderRuns, job: str | None
) -> None:
    web = site({"/": links("/", "/a"), "/a": links("/")})
    run = spiders.run("Plain", web.url + "/", JOBDIR=job)
    assert sorted(web.pages) == ["/", "/", "/a"]
    assert run.stats["dupefilter/filtered"] == 3


def test_higher_priorities_go_first_however_large(site: MakeSite, spiders: SpiderRuns) -> None:
    web = site({"/robots.txt": rules("Crawl-delay: 0.3")})
    spiders.run("Priorities", web.url + "/", JOBDIR="job")
    assert web.pages == ["/", "/1000", "/200", "/5", "/0", "/-3", "/-1000"]


@EITHER_STATE
def test_what_is_denied_or_fails_reaches_its_errback(
    site: MakeSite, spiders: SpiderRuns, job: str | None
) -> None:
    too_long = "/" + "x" * 9000
    web = site(
        {
            "/robots.txt": rules("Disallow: /shut"),
            "/": links("/shut", "/hop", "/missing", "/broken", "/mute", too_long),
            "/hop": moved("/shut/too"),
            "/missing": Answer(status=404),
            "/broken": Answer(status=500),
            "/mute": Answer(hangs_up=True),
        }
    )
    run = spiders.run("Links", web.url + "/", JOBDIR=job, RETRY_TIMES=1, URLLENGTH_LIMIT=0)
    assert run.values("failed") == [
        ["/broken", "HttpError"],
        ["/missing", "HttpError"],
        ["/mute", "DownloadFailedError"],
        ["/shut", "IgnoreRequest"],
        ["/shut/too", "IgnoreRequest"],
        [too_long, "IgnoreRequest"],
    ]
    assert sorted(web.pages) == ["/", "/broken", "/broken", "/hop", "/missing", "/mute", "/mute"]
    assert (run.stats["robotstxt/forbidden"], run.stats["retry/max_reached"]) == (2, 2)


def test_a_host_that_never_answers_reaches_the_errback(site: MakeSite, spiders: SpiderRuns) -> None:
    web = site({"/robots.txt": Answer(hangs_up=True)})
    run = spiders.run("Links", web.url + "/", JOBDIR="job")
    assert (web.pages, run.values("failed")) == ([], [["/", "DownloadFailedError"]])


def test_with_no_state_a_request_that_cannot_wait_reaches_its_errback(
    site: MakeSite, spiders: SpiderRuns
) -> None:
    web = site({"/robots.txt": Answer(status=503)})
    run = spiders.run("Links", web.url + "/", POLITE_FRONTIER_MAX_WAIT="2s")
    assert (web.pages, run.values("failed")) == ([], [["/", "IgnoreRequest"]])
    assert run.stats["polite_frontier/waited_too_long"] == 1


@EITHER_STATE
def test_a_retry_waits_and_only_its_last_answer_reaches_the_spider(
    site: MakeSite, spiders: SpiderRuns, job: str | None
) -> None:
    busy = Answer(status=429, headers={"Retry-After": "2"})
    web = site({"/": [busy, Answer(status=408), Answer()]})
    run = spiders.run("Links", web.url + "/", JOBDIR=job)
    assert [(item["page"], item["retries"]) for item in run.items] == [("/", 2)]
    assert web.gaps()[1] >= 2
    assert web.gaps()[2] >= 1


def test_a_request_can_ask_for_fewer_tries(site: MakeSite, spiders: SpiderRuns) -> None:
    busy = Answer(status=503, headers={"Retry-After": "0"})
    web = site({"/": links("/never", "/once", "/usual"), "/never": busy, "/once": busy, "/usual": busy})
    run = spiders.run("NoRetries", web.url + "/", JOBDIR="job")
    assert [web.pages.count(path) for path in ("/never", "/once", "/usual")] == [1, 2, 4]
    assert len(run.values("failed")) == 3


def test_clean_param_folds_links_but_not_a_redirect(site: MakeSite, spiders: SpiderRuns) -> None:
    web = site(
        {
            "/robots.txt": rules("Clean-param: s"),
            "/": links("/a?s=1", "/a?s=2", "/b"),
            "/b": moved("/b?s=1"),
        }
    )
    run = spiders.run("Links", web.url + "/", JOBDIR="job")
    assert run.values("page") == ["/", "/a?s=1", "/b?s=1"]
    assert run.stats["polite_frontier/folded"] == 1


def test_the_cache_answers_without_waiting(site: MakeSite, spiders: SpiderRuns, tmp_path: Path) -> None:
    paths = [f"/{number}" for number in range(50)]
    web = site({"/": links(*paths)})
    cache = {"HTTPCACHE_ENABLED": True, "HTTPCACHE_DIR": tmp_path / "cache"}
    spiders.run("Links", web.url + "/", **cache)
    web.visits.clear()
    # At this delay, pages that took their turns would outlast the run's time.
    run = spiders.run("Links", web.url + "/", DOWNLOAD_DELAY=3, **cache)
    assert (web.pages, len(run.items)) == ([], 51)


def test_a_spider_can_add_requests_when_it_is_idle(site: MakeSite, spiders: SpiderRuns) -> None:
    web = site({})
    assert spiders.run("Idler", web.url + "/").values("page") == ["/", "/late"]


def test_a_projects_own_duplicate_filter_decides(site: MakeSite, spiders: SpiderRuns) -> None:
    web = site({"/": links("/a", "/a")})
    spiders.run("Links", web.url + "/", JOBDIR="job", DUPEFILTER_CLASS="scrapy.dupefilters.BaseDupeFilter")
    assert web.pages == ["/", "/a", "/a"]
