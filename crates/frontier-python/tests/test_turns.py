"""Turns, leases that last longer, pages that are settled later, and forks."""

from __future__ import annotations

import asyncio
import multiprocessing
import time
from datetime import timedelta
from pathlib import Path

import httpx
import pytest

from conftest import MakeSite
from polite_frontier import Frontier, NoTurnError, Response
from web import Answer, moved, rules


def test_a_turn_reads_robots_txt_first_and_keeps_to_it(site: MakeSite) -> None:
    web = site({"/robots.txt": moved("/rules"), "/rules": rules("Crawl-delay: 0.2", "Disallow: /shut")})
    with Frontier("mybot", delay=0) as frontier:
        for _ in range(2):
            with frontier.turn(web.url + "/a") as lease:
                assert lease.finish(httpx.get(lease.url))
        with pytest.raises(NoTurnError, match=r"line 3 of robots\.txt") as refusal:
            frontier.turn(web.url + "/shut")
        assert (refusal.value.kind, frontier.stats().done) == ("denied", 0)
    assert (web.pages, web.visits[0].headers["user-agent"]) == (["/rules", "/a", "/a"], "mybot")
    assert min(web.gaps()[1:]) >= 0.2


def test_a_turn_says_when_to_come_back_and_can_be_cancelled(site: MakeSite) -> None:
    web = site({"/": Answer(status=429, headers={"Retry-After": "600"})})

    async def main() -> None:
        async with httpx.AsyncClient() as client, Frontier("mybot", delay=0) as frontier:
            with await frontier.turn_async(web.url + "/", client.get) as lease:
                await lease.finish_async(await client.get(lease.url))
            with pytest.raises(NoTurnError) as refusal:
                await frontier.turn_async(web.url + "/", client.get, longest_wait=30)
            assert (
                timedelta(seconds=590) < (refusal.value.come_back_in or timedelta()) <= timedelta(seconds=600)
            )
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(frontier.turn_async(web.url + "/", client.get), 0.1)

    asyncio.run(main())
    assert web.pages == ["/"]


def test_a_late_finish_says_so_unless_the_lease_was_renewed() -> None:
    with Frontier("mybot", delay=0, lease_time=0.5) as frontier:
        for renewal, is_in_time in ((60, True), (0, False)):
            lease = frontier.turn("https://a.test/", lambda _: Response(404))
            assert lease.renew(renewal)
            time.sleep(0.7)
            assert (lease.renew(1), lease.finish(Response(200))) == (is_in_time, is_in_time)


def test_a_page_is_done_only_once_it_is_settled() -> None:
    with Frontier("mybot", delay=0) as frontier:
        frontier.add("https://a.test/")
        next(frontier).finish(Response(404))
        page = next(frontier).end_request(Response(200))
        assert page is not None
        assert frontier.stats().done == 0
        assert page.settle(["https://a.test/next"])
        assert (frontier.stats().done, frontier.stats().queued) == (1, 1)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_does_not_hold_the_state(tmp_path: Path) -> None:
    frontier = Frontier("mybot", tmp_path / "state")
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply(abs, (-1,)) == 1
        frontier.close()
        with Frontier("mybot", tmp_path / "state") as again:
            assert again.add("https://a.test/").new == 1
