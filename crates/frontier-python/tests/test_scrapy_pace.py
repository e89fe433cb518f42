"""Every request that a spider causes is gated and paced."""

from __future__ import annotations

import statistics

import pytest

from conftest import MakeSite
from spider_runs import SpiderRuns
from web import Answer, links, moved, rules

FILES = {"ITEM_PIPELINES": {"scrapy.pipelines.files.FilesPipeline": 1}, "FILES_STORE": "files"}


def images(*sources: str, more: str = "") -> Answer:
    return Answer("".join(f'<img src="{source}">' for source in sources) + more)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"TWISTED_REACTOR": "twisted.internet.epollreactor.EPollReactor"},
        {"TWISTED_REACTOR_ENABLED": False},
    ],
    ids=["asyncio", "epoll", "no reactor"],
)
def test_a_short_delay_is_kept_and_stays_short(
    site: MakeSite, spiders: SpiderRuns, settings: dict[str, object]
) -> None:
    web = site(
        {"/robots.txt": rules("Crawl-delay: 0.2"), "/": links("/a", "/b", "/hop"), "/hop": moved("/c")}
    )
    run = spiders.run("Links", web.url + "/", JOBDIR="job", **settings)
    assert run.values("page") == ["/", "/a", "/b", "/c"]
    assert min(web.gaps()) >= 0.2
    # An engine that is not woken sleeps until its heartbeat, every 5 seconds.
    assert statistics.median(web.gaps()) < 2.5


def test_the_delay_is_a_second_unless_it_is_set(site: MakeSite, spiders: SpiderRuns) -> None:
    web = site({"/": links("/a")})
    run = spiders.run("Links", web.url + "/", DOWNLOAD_DELAY=None)
    assert len(web.gaps()) == 2
    assert min(web.gaps()) >= 1
    assert "stands in for the scheduler (scrapy.core.scheduler.Scheduler)" in run.log


@pytest.mark.parametrize(
    ("settings", "closed"),
    [
        ({"USER_AGENT": "Mozilla/5.0 (compatible; MyBot)"}, "/mybot"),
        ({"USER_AGENT": "Mozilla/5.0 (compatible; MyBot)", "ROBOTSTXT_USER_AGENT": "other"}, "/other"),
        ({"USER_AGENT": "Mozilla/5.0 (X11; Linux x86_64) Firefox/130.0"}, "/all"),
    ],
)
@pytest.mark.parametrize(
    "part",
    [{}, {"ADDONS": None, "ROBOTSTXT_OBEY": True, "ROBOTSTXT_PARSER": "polite_frontier.scrapy.RobotParser"}],
    ids=["add-on", "parser"],
)
def test_the_agent_is_found_in_the_settings(
    site: MakeSite, spiders: SpiderRuns, settings: dict[str, str], closed: str, part: dict[str, object]
) -> None:
    groups = {"*": "/all", "Mozilla": "/mozilla", "MyBot": "/mybot", "other": "/other"}
    file = "".join(f"User-agent: {agent}\nDisallow: {path}\n" for agent, path in groups.items())
    web = site({"/robots.txt": Answer(file), "/": links(*groups.values())})
    run = spiders.run("Links", web.url + "/", **settings, **part)
    assert run.values("failed") == [[closed, "IgnoreRequest"]]


@pytest.mark.parametrize("job", [None, "job"])
def test_media_take_their_turns_among_the_pages(site: MakeSite, spiders: SpiderRuns, job: str | None) -> None:
    other = site({"/robots.txt": rules("Crawl-delay: 0.2"), "/1.png": Answer("one"), "/2.png": Answer("two")})
    sources = ["/a.png", "/shut.png", "/busy.png", "/moved.png", other.url + "/1.png", other.url + "/2.png"]
    web = site(
        {
            "/robots.txt": rules("Crawl-delay: 0.2", "Disallow: /shut"),
            "/": images(*sources, more='<a href="/next">next</a>'),
            "/a.png": Answer("a"),
            "/busy.png": [Answer(status=503), Answer("busy")],
            "/moved.png": moved("/a.png"),
        }
    )
    # With one slot, a page that held it while its item waits would stop the crawl.
    run = spiders.run(
        "Files", web.url + "/", JOBDIR=job, CONCURRENT_REQUESTS=1, MEDIA_ALLOW_REDIRECTS=True, **FILES
    )
    assert run.files == [5]
    assert sorted(web.pages) == ["/", "/a.png", "/a.png", "/busy.png", "/busy.png", "/moved.png", "/next"]
    assert min(web.gaps() + other.gaps()) >= 0.2


def test_media_flow_while_the_engine_waits_for_their_items(site: MakeSite, spiders: SpiderRuns) -> None:
    pages = {f"/{number}": images(f"/{number}.png") for number in range(5)}
    web = site({"/": links(*pages), **pages, **{f"{path}.png": Answer("png") for path in pages}})
    run = spiders.run("Files", web.url + "/", JOBDIR="job", SCRAPER_SLOT_MAX_ACTIVE_SIZE=1, **FILES)
    assert run.files == [1] * 5
    assert len(web.pages) == 11


def test_media_of_a_paused_host_fail_and_do_not_hold_their_item(site: MakeSite, spiders: SpiderRuns) -> None:
    down = site({"/robots.txt": Answer(status=503)})
    web = site({"/": images(down.url + "/a.png")})
    run = spiders.run("Files", web.url + "/", JOBDIR="job", POLITE_FRONTIER_MAX_WAIT=1, **FILES)
    assert (down.pages, run.files) == ([], [0])
    assert run.stats["polite_frontier/waited_too_long"] == 1


def test_a_callback_can_download_from_its_own_host(site: MakeSite, spiders: SpiderRuns) -> None:
    web = site({"/robots.txt": rules("Crawl-delay: 0.2"), "/inline": Answer("more")})
    assert spiders.run("Inline", web.url + "/", JOBDIR="job").values("inline") == ["more"]
    assert min(web.gaps()) >= 0.2


def test_a_cancelled_download_keeps_its_host_until_it_ends(site: MakeSite, spiders: SpiderRuns) -> None:
    web = site({"/slow": Answer(takes=2), "/inline": Answer("more")})
    assert spiders.run("Impatient", web.url + "/").values("inline") == ["more"]
    assert web.pages == ["/", "/slow", "/inline"]
    assert min(web.gaps()) >= 0


def test_a_middleware_can_download_before_the_page_that_it_holds(site: MakeSite, spiders: SpiderRuns) -> None:
    answers = [Answer(status=500), Answer()]
    web = site({"/robots.txt": rules("Crawl-delay: 0.2"), "/token": Answer("secret"), "/": answers})
    middlewares = {"spiders.TokenMiddleware": 543}
    run = spiders.run("Links", web.url + "/", JOBDIR="job", DOWNLOADER_MIDDLEWARES=middlewares)
    assert (run.values("page"), web.pages) == (["/"], ["/token", "/", "/token", "/"])
    assert web.visits[-1].headers["x-token"] == "secret"
    assert min(web.gaps()) >= 0.2
