"""How much of the permitted rate Scrapy uses with the add-on, on 100 hosts of small pages at `Crawl-delay: 1`.

A home page links to 20 others, and each of those to 2. The hosts are on loopback, and the state is in a folder. The
rate is that of each host's requests from its first to its last, as the server sees them.
"""

from __future__ import annotations

import asyncio
import itertools
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from scrapy import Request, Spider
from scrapy.crawler import AsyncCrawlerProcess
from scrapy.http import Response

HOSTS, PAGES, DELAY = 100, 20, 1


class Follower(Spider):
    name = "benchbot"

    def parse(self, response: Response, **kwargs: Any) -> Iterator[Request]:
        return (response.follow(href) for href in response.css("a::attr(href)").getall())


def run_spider(state: str, *seeds: str) -> None:
    # With these off, it reaches nothing but the seeds and listens on no port.
    features = ["COOKIES", "HTTPPROXY", "REMOTE_CONTROL", "TELNETCONSOLE"]
    settings = {"ADDONS": {"polite_frontier.scrapy.Addon": 100}, "JOBDIR": state, "LOG_LEVEL": "WARNING"}
    process = AsyncCrawlerProcess({**settings, **{f"{feature}_ENABLED": False for feature in features}})
    process.crawl(Follower, start_urls=seeds)
    process.start()


async def serve(times: list[float], reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(asyncio.IncompleteReadError, ConnectionError):
        while head := await reader.readuntil(b"\r\n\r\n"):
            times.append(time.monotonic())
            paths = range(PAGES) if head.startswith(b"GET / ") else range(2)
            body = "".join(f'<a href="/{path}">page</a>' for path in paths)
            if head.startswith(b"GET /robots.txt"):
                body = f"User-agent: *\nCrawl-delay: {DELAY}\n"
            fields = f"Content-Type: text/html\r\nContent-Length: {len(body)}"
            writer.write(f"HTTP/1.1 200 OK\r\n{fields}\r\n\r\n{body}".encode())
    writer.close()


async def measure() -> None:
    times_by_host: list[list[float]] = [[] for _ in range(HOSTS)]
    servers = [
        await asyncio.start_server(partial(serve, times), f"127.80.0.{number + 1}", 0)
        for number, times in enumerate(times_by_host)
    ]
    seeds = ["http://{}:{}/".format(*server.sockets[0].getsockname()) for server in servers]
    with tempfile.TemporaryDirectory() as state:
        spider = await asyncio.create_subprocess_exec(sys.executable, __file__, state, *seeds)
        assert await spider.wait() == 0

    assert all(len(times) == PAGES + 2 for times in times_by_host), "a page is missing"
    shortest = min(after - before for times in times_by_host for before, after in itertools.pairwise(times))
    assert shortest >= DELAY, f"a request came after {shortest:.3f} s"
    shares = [DELAY * (len(times) - 1) / (times[-1] - times[0]) for times in times_by_host]
    print(f"{statistics.mean(shares):.1%} of the permitted rate; the slowest host got {min(shares):.1%}")


if __name__ == "__main__":
    if sys.argv[1:]:
        run_spider(*sys.argv[1:])
    else:
        asyncio.run(measure())
