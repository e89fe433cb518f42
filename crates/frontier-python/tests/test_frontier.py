"""The frontier from plain threads."""

from __future__ import annotations

import logging
import multiprocessing
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any

import httpx
import pytest

import polite_frontier
from conftest import Command, MakeSite
from polite_frontier import Frontier, Lease, Request, Response
from web import Answer, links, moved, rules

OK = Response(200)


def page(frontier: Frontier, robots_txt: bytes = b"") -> Lease:
    for lease in frontier:
        if not lease.is_robots:
            return lease
        lease.finish(Response(200, content=robots_txt))
    raise AssertionError("no page is left")


def test_threads_share_a_crawl_that_is_gated_and_paced(site: MakeSite) -> None:
    home = Answer(
        '<a href="/a">a</a> <a href="/shut">b</a> <a href="/hop">c</a> <a rel="nofollow" href="/d">d</a>'
    )
    routes = {"/robots.txt": rules("Disallow: /shut", "Crawl-delay: 0.1"), "/": home, "/hop": moved("/b")}
    sites = [site(routes) for _ in range(3)]

    def work(frontier: Frontier) -> None:
        with httpx.Client() as client:
            for lease in frontier:
                with lease:
                    response = client.get(lease.url)
                    lease.finish(response, lease.links(response))

    with Frontier("testbot", delay=0) as frontier, ThreadPoolExecutor(4) as pool:
        frontier.add(web.url for web in sites)
        frontier.seal()
        list(pool.map(work, [frontier] * 4))
        stats, explanation = frontier.stats(), frontier.explain(sites[0].url + "/shut")

    assert [web.pages for web in sites] == [["/", "/a", "/hop", "/b"]] * 3
    assert min(gap for web in sites for gap in web.gaps()) >= 0.1
    assert (stats.done, stats.denied, stats.queued, stats.hosts) == (12, 3, 0, 3)
    assert (explanation.fate, explanation.rule_line, explanation.rule) == ("denied", 2, "Disallow: /shut")
    assert "disallowed by line 2 of robots.txt" in str(explanation)


def test_add_says_what_became_of_each_url_of_a_long_input() -> None:
    urls = [f"http://a.example/{number}" for number in range(45_000)]
    urls[1], urls[44_000], urls[44_001] = urls[0], "mailto:ann@example.com", "http://a.example/\ud800"
    with Frontier("testbot") as frontier:
        added = frontier.add(iter(urls))
    assert (added.new, added.duplicate) == (44_998, 1)
    assert added.refused == [(44_000, "the scheme is not http or https")]


def test_what_rides_on_a_url_outlasts_the_process(tmp_path: Path) -> None:
    later = datetime.now(timezone.utc) + timedelta(days=1)
    with Frontier("testbot", tmp_path) as frontier:
        frontier.add(
            ["http://a.example/plain", Request("http://a.example/later", priority=9, not_before=later)]
        )
        frontier.add(Request("http://a.example/first", priority=5, depth=3, data=b"\xff"))
    with Frontier("testbot", tmp_path, delay=timedelta(0)) as frontier, page(frontier) as lease:
        assert (lease.url, lease.priority, lease.depth, lease.data) == (
            "http://a.example/first",
            5,
            3,
            b"\xff",
        )
        lease.finish(OK, ["http://b.example/"])
        [link] = frontier.urls(host="b.example")
        assert (link.fate, link.depth) == ("queued", 4)
        assert [it.url for it in frontier.urls(fate="done")] == ["http://a.example/first"]
        assert frontier.add(Request("http://a.example/first", again=True)).new == 1


@pytest.mark.parametrize(("error", "tries"), [(OSError("no route"), 1), (KeyboardInterrupt(), 0)])
def test_an_exception_costs_a_try_and_an_interruption_none(error: BaseException, tries: int) -> None:
    with Frontier("testbot", delay=0) as frontier:
        frontier.add("http://a.example/")
        with pytest.raises(type(error)), page(frontier):
            raise error
        explanation = frontier.explain("http://a.example/")
    assert (explanation.fate, explanation.tries) == ("queued", tries)
    assert explanation.error == ("OSError: no route" if tries else None)


def test_a_lease_ends_once_and_one_that_is_forgotten_is_logged(caplog: pytest.LogCaptureFixture) -> None:
    with Frontier("testbot", delay=0, max_tries=1) as frontier:
        frontier.add("http://a.example/")
        with caplog.at_level(logging.WARNING), page(frontier) as lease:
            assert not lease.will_retry(Response(500))
        with pytest.raises(polite_frontier.ClosedError):
            lease.finish(OK)
        assert "left unfinished" in caplog.text
        assert frontier.stats().failed == 1
        frontier.retry_failed()
        page(frontier).fail("it may have been charged", retry=False)
        assert frontier.explain("http://a.example/").error == "it may have been charged"


def test_a_client_that_follows_redirects_is_caught(site: MakeSite) -> None:
    web = site({"/": moved("/elsewhere"), "/elsewhere": links()})
    with Frontier("testbot", delay=0) as frontier:
        frontier.add(web.url)
        with page(frontier) as lease, pytest.raises(polite_frontier.InvalidInputError, match="redirects off"):
            lease.finish(httpx.get(lease.url, follow_redirects=True))


def test_a_robots_txt_without_its_body_is_not_taken_to_allow_everything() -> None:
    with Frontier("testbot") as frontier:
        frontier.add("http://a.example/")
        with pytest.raises(polite_frontier.InvalidInputError, match="has a body"):
            next(frontier).finish(Response(200, {"Content-Length": "26"}))


def test_an_operator_can_steer_a_host() -> None:
    with Frontier("testbot", delay=0, max_wait=1) as frontier:
        frontier.add(["http://a.example/", "http://b.example/"])
        frontier.pause("a.example")
        frontier.pause("b.example", timedelta(hours=2))
        frontier.set_delay("b.example", 7.5)
        a, b = sorted(frontier.hosts(), key=lambda host: host.host)
        assert (a.hold, a.next_fetch, b.delay, b.delay_source) == (
            "operator",
            None,
            timedelta(seconds=7.5),
            "operator",
        )
        assert b.next_fetch is not None
        assert b.next_fetch - datetime.now(timezone.utc) > timedelta(hours=1.9)

        frontier.seal()
        assert list(frontier) == []
        frontier.resume("a.example")
        page(frontier).finish(OK)
        frontier.forget("a.example")
        assert frontier.explain("http://a.example/").fate == "unknown"
        assert frontier.host("c.example") is None


def test_a_trap_is_set_aside_until_it_is_released() -> None:
    with Frontier("testbot", delay=0, avoid_traps=True) as frontier:
        frontier.add("http://a.example/")
        page(frontier).finish(OK, ["http://a.example/x/x/x/x/"])
        assert frontier.stats().set_aside == 1
        frontier.release_traps("a.example")
        assert page(frontier).url == "http://a.example/x/x/x/x/"


@pytest.mark.parametrize(
    ("agent", "options", "message"),
    [
        ("Mozilla/5.0 (compatible; MyBot)", {}, 'pass only "MyBot"'),
        ("testbot", {"delay": -1}, "delay must be a timedelta or a number of seconds"),
        ("testbot", {"delay": float("nan")}, "delay must be"),
        ("testbot", {"delay": timedelta(seconds=-1)}, "delay must be"),
        ("testbot", {"max_tries": 256}, "max_tries must be a whole number from 0 to 255"),
        ("testbot", {"max_in_flight": 0}, "at least 1"),
        ("testbot", {"state": "mysql://ann:secret@127.0.0.1/"}, "a folder or a postgres:// URL"),
        ("testbot", {"state": ""}, "the state is empty"),
    ],
)
def test_a_bad_setting_is_named(agent: str, options: dict[str, Any], message: str) -> None:
    with pytest.raises(polite_frontier.InvalidInputError, match=message):
        Frontier(agent, **options)


def test_a_state_that_cannot_be_used_says_why(tmp_path: Path) -> None:
    with Frontier("testbot", tmp_path / "crawl") as frontier, pytest.raises(polite_frontier.StateInUseError):
        Frontier("testbot", tmp_path / "crawl")
    with pytest.raises(polite_frontier.ClosedError):
        frontier.add("http://a.example/")
    with pytest.raises(polite_frontier.NotACrawlError):
        Frontier("testbot", tmp_path)
    with pytest.raises(polite_frontier.NotACrawlError):
        Frontier("testbot", tmp_path / "missing", create=False)


def test_a_waiting_thread_lets_others_run_and_is_ended_by_a_close() -> None:
    frontier = Frontier("testbot")
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(list, frontier)
        assert not threading.Event().wait(0.2)
        assert not waiting.done()
        frontier.close()
        assert waiting.result(timeout=30) == []


def test_ctrl_c_ends_a_wait() -> None:
    program = "from polite_frontier import Frontier; it = Frontier('testbot'); print(flush=True); next(it)"
    with subprocess.Popen(
        [sys.executable, "-c", program], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as child:
        assert child.stdout
        child.stdout.readline()
        with pytest.raises(subprocess.TimeoutExpired):
            child.wait(timeout=0.3)
        child.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in child.communicate(timeout=30)[1]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_opens_its_own_frontier() -> None:
    def child() -> None:
        with pytest.raises(polite_frontier.ClosedError, match="fork"):
            inherited.stats()
        with Frontier("testbot") as own:
            assert own.add("http://a.example/").new == 1

    with Frontier("testbot") as inherited:
        process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
        process.start()
        process.join(timeout=30)
    assert process.exitcode == 0


def test_the_command_inspects_and_steers_a_state_while_python_holds_it(
    command: Command, tmp_path: Path
) -> None:
    state = ["--state", tmp_path]
    with Frontier("testbot", tmp_path, delay=0) as frontier:
        assert command("add", *state, text="a.example\n").stdout.startswith("1 new")
        page(frontier).finish(OK)
        assert command("host", *state, "a.example", "--pause").returncode == 0
        host = frontier.host("a.example")
        assert host is not None
        assert host.hold == "operator"
        assert "takes no scope" in command("scope", *state).stderr
    assert command("list", *state, "--fate", "done").stdout == "https://a.example/\n"


def test_a_crawl_in_a_database_is_resumed(database: str) -> None:
    with Frontier("testbot", database, delay=0) as frontier:
        frontier.add("http://a.example/")
        page(frontier).finish(OK, ["http://a.example/next"])
    with Frontier("testbot", database, delay=0) as frontier, page(frontier) as lease:
        assert lease.url == "http://a.example/next"
        lease.finish(OK)
        assert frontier.stats().done == 2
