"""The frontier from an event loop."""

from __future__ import annotations

import asyncio
import random
from collections import Counter

from polite_frontier import Frontier, Response


def test_tasks_that_are_cancelled_at_any_moment_lose_no_url() -> None:
    urls = [f"http://host{number % 10}.example/{number}" for number in range(500)]
    fetched: Counter[str] = Counter()
    dice = random.Random(1)

    async def work(frontier: Frontier) -> None:
        async for lease in frontier:
            with lease:
                await asyncio.sleep(dice.random() / 500)
                fetched[lease.url] += not lease.is_robots
                await lease.finish_async(Response(200))

    async def main() -> int:
        # With one try, a cancellation that cost one would fail its URL.
        async with Frontier("testbot", delay=0, max_tries=1) as frontier:
            await frontier.add_async(urls)
            frontier.seal()
            workers, cancelled = [asyncio.create_task(work(frontier)) for _ in range(16)], 0
            while not any(worker.done() for worker in workers):
                await asyncio.sleep(dice.random() / 1000)
                cancelled += workers.pop(dice.randrange(len(workers))).cancel()
                workers.append(asyncio.create_task(work(frontier)))
            await asyncio.gather(*workers)
            assert (frontier.stats().done, frontier.stats().failed) == (len(urls), 0)
        return cancelled

    assert asyncio.run(main()) > 10
    assert +fetched == Counter(urls)


def test_a_waiting_task_leaves_the_loop_free_and_is_woken_by_a_thread() -> None:
    async def main(frontier: Frontier, host: str) -> str:
        waiting = asyncio.ensure_future(anext(frontier))
        await asyncio.sleep(0.1)
        assert not waiting.done()
        await asyncio.to_thread(frontier.add, f"http://{host}/")
        with await asyncio.wait_for(waiting, 30) as lease:
            await lease.finish_async(Response(200, content=b"User-agent: *\nDisallow: /"))
        return lease.url

    with Frontier("testbot") as frontier:
        # One frontier serves one loop after another.
        for host in ("a.example", "b.example"):
            assert asyncio.run(main(frontier, host)) == f"http://{host}/robots.txt"
