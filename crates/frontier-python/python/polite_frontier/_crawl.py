"""The Rust crawler as an iterator over pages."""

from __future__ import annotations

import json
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeAlias

from . import _forks, _native
from ._errors import ClosedError
from ._frontier import Frontier
from ._options import CrawlOptions, State
from ._page import Page, page_of
from ._request import BATCH
from ._waiting import wait, wait_async

if TYPE_CHECKING:
    from typing_extensions import Unpack

Seed: TypeAlias = str | Mapping[str, Any]


def crawl(
    seeds: Seed | Iterable[Seed] = (),
    *,
    agent: str | None = None,
    state: State = None,
    **options: Unpack[CrawlOptions],
) -> Crawl:
    """Crawls from the seeds as `frontier crawl` does, and yields each page.

    The seeds are all saved before it returns. Nothing is fetched until you ask for a page.

    Args:
        seeds: URLs, or rows: dicts that JSON can hold, with the key "url" and perhaps "priority". Each row
            comes back as the `row` of exactly one page. Only a URL that is given by itself is trusted as a
            seed on the command line is: it may be a private address, and gets `headers` and its credentials.
        agent: The crawler's name in robots.txt and in its `User-Agent`, such as "mybot". It may come from
            the `config` file, as may `state` and more seeds.
        state: A folder, a postgres:// URL, or None for memory. The same call resumes a saved crawl.
        **options: Such as `scope`, `max_depth` and `delay`; `docs/python.md` lists them.
    """
    given: dict[str, object] = dict(options)
    if isinstance(headers := given.get("headers"), Mapping):
        given["headers"] = list(headers.items())
    trusted = [seeds] if isinstance(seeds, str) else []
    if config := options.get("config"):
        state_of_the_file, urls = _native.state_and_seeds_of(config)
        state, trusted = state_of_the_file if state is None else state, trusted + urls
    crawler, frontier = wait(_native.open_crawler(agent, state, given))
    _forks.guard(state)
    started = Crawl(crawler, Frontier._around(frontier))
    try:
        if trusted:
            wait(crawler.seed(trusted))
        if not isinstance(seeds, str):
            _add(crawler, [seeds] if isinstance(seeds, Mapping) else seeds)
    except BaseException:
        started.close()
        raise
    frontier.seal()
    return started


def _add(crawler: _native.Crawler, seeds: Iterable[Seed]) -> None:
    def lines_of_rows() -> Iterator[bytes]:
        rest = iter(seeds)
        while batch := list(islice(rest, BATCH)):
            wait(crawler.add([seed for seed in batch if isinstance(seed, str)]))
            yield "".join(_line(seed) for seed in batch if not isinstance(seed, str)).encode()

    rows = _native.Rows(lines_of_rows())
    while adding := crawler.add_rows(rows):
        wait(adding)


def _line(row: Mapping[str, Any]) -> str:
    if not isinstance(row, Mapping):
        raise TypeError(f"a seed must be a str or a dict, not {type(row).__name__}")
    return json.dumps(dict(row), separators=(",", ":"), allow_nan=False) + "\n"


class Crawl:
    """The pages of `crawl`, for `for` or `async for`, and for one consumer.

    A page is done, and its links are queued, once you ask for the next. So one that you were working on at a
    crash, an exception or a `break` comes again in the next run. The crawl is closed at the end of the loop.

    Attributes:
        frontier: The frontier underneath, to inspect and steer while the crawl runs.
    """

    def __init__(self, crawler: _native.Crawler, frontier: Frontier) -> None:
        self.frontier = frontier
        self._crawler = crawler
        self._in_hand: _native.Page | None = None
        self._is_closed = False

    def __next__(self) -> Page:
        self._acknowledge()
        page = self._take(wait(self._crawler.next_page()))
        if page is None:
            self.close()
            raise StopIteration
        return page

    def __iter__(self) -> Iterator[Page]:
        try:
            while page := next(self, None):
                yield page
        finally:
            self.close()

    async def __aiter__(self) -> AsyncIterator[Page]:
        try:
            while page := self._take(await wait_async(self._crawler.next_page())):
                yield page
                self._acknowledge()
        finally:
            await self.close_async()

    def close(self) -> None:
        """Calls off the requests in flight, saves the crawl and lets go of its state."""
        if self._begin_closing():
            wait(self._crawler.stop())
            self.frontier.close()

    async def close_async(self) -> None:
        """As `close`."""
        if self._begin_closing():
            await wait_async(self._crawler.stop())
            await self.frontier.close_async()

    def __enter__(self) -> Crawl:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Crawl:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close_async()

    def _take(self, page: _native.Page | None) -> Page | None:
        self._in_hand = page
        return page_of(page.fields()) if page else None

    def _acknowledge(self) -> None:
        if self._in_hand:
            self._in_hand.acknowledge()

    def _begin_closing(self) -> bool:
        if self._is_closed:
            return False
        self._is_closed = True
        if self._in_hand:
            with suppress(ClosedError):
                self._in_hand.release()
        return True
