"""The frontier, for plain threads and for asyncio."""

from __future__ import annotations

import asyncio
import json
import math
from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from . import _forks, _native
from ._lease import AnyResponse, Lease
from ._options import Duration, FrontierOptions, State
from ._plain_fetch import fetch_robots
from ._reports import (
    Added,
    Explanation,
    Fate,
    HostReport,
    Stats,
    UrlReport,
    explanation_of,
    host_of,
    stats_of,
    url_of,
)
from ._request import BATCH, Request, batches
from ._waiting import wait, wait_async

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Frontier:
    """A crawl's queue and the pace of its hosts. Add URLs, and iterate over it for leases.

    Any number of threads and tasks may share one, with `for` and `async for`. Each lease is granted at the
    moment that it is asked for. The iteration ends once the frontier is sealed, no lease is out, and nothing
    can be fetched within `max_wait`. A method that changes the crawl returns once the change is saved.

    Args:
        agent: The crawler's name in robots.txt, such as "mybot"; not a whole `User-Agent` header.
        state: A folder, a postgres:// URL, or None for memory.
        **options: Such as `delay`, `max_in_flight` and `max_wait`; `docs/python.md` lists them. A length of
            time is a `timedelta` or a number of seconds.
    """

    def __init__(
        self, agent: str | None = None, state: State = None, **options: Unpack[FrontierOptions]
    ) -> None:
        if state is None and (config := options.get("config")):
            state, _ = _native.state_and_seeds_of(config)
        self._hold(wait(_native.open_frontier(agent, state, options)))
        _forks.guard(state)

    @classmethod
    def _around(cls, inner: _native.Frontier) -> Frontier:
        frontier = cls.__new__(cls)
        frontier._hold(inner)
        return frontier

    def _hold(self, inner: _native.Frontier) -> None:
        self._inner = inner
        # Every change wakes all who wait for a lease, so a loop's tasks wait in line and only the first is woken.
        self._lines: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock] = WeakKeyDictionary()

    def add(self, urls: str | Request | Iterable[str | Request]) -> Added:
        """Queues URLs, and says what was new, duplicate or refused. The input may be of any length."""
        return _total([wait(self._inner.add(batch)) for batch in batches(urls)])

    async def add_async(self, urls: str | Request | Iterable[str | Request]) -> Added:
        """As `add`. If it is cancelled, some of the URLs may be queued; adding them again is harmless."""
        return _total([await wait_async(self._inner.add(batch)) for batch in batches(urls)])

    def seal(self) -> None:
        """Says that no more URLs will be added, apart from links, so that the iteration can end."""
        self._inner.seal()

    def __iter__(self) -> Frontier:
        return self

    def __next__(self) -> Lease:
        lease = wait(self._inner.next_lease())
        if lease is None:
            raise StopIteration
        return Lease(lease)

    def __aiter__(self) -> Frontier:
        return self

    async def __anext__(self) -> Lease:
        async with self._lines.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
            lease = await wait_async(self._inner.next_lease())
        if lease is None:
            raise StopAsyncIteration
        return Lease(lease)

    def turn(
        self,
        url: str,
        get: Callable[[str], AnyResponse] | None = None,
        *,
        longest_wait: Duration | None = None,
        lease_time: Duration | None = None,
    ) -> Lease:
        """Waits until one request for the URL may be made. It queues nothing, and is never a duplicate.

        Args:
            get: Fetches robots.txt when that is due, without following redirects. Give your client's, so that
                it goes the same way as the page. Without it, `urllib` does.
            longest_wait: By default `max_wait`.
            lease_time: Give your client's time-out, if that is over the frontier's `lease_time`.

        Raises:
            NoTurnError: The request may not be made, or not within the longest wait.
        """
        turn = self._inner.turn(url, longest_wait, lease_time)
        while (lease := Lease(wait(turn.next_lease()))).is_robots:
            with lease:
                try:
                    response = get(lease.url) if get else self._get_robots(lease)
                except Exception as error:
                    lease.fail(error)
                else:
                    lease.finish(response)
        return lease

    async def turn_async(
        self,
        url: str,
        get: Callable[[str], Awaitable[AnyResponse]] | None = None,
        *,
        longest_wait: Duration | None = None,
        lease_time: Duration | None = None,
    ) -> Lease:
        """As `turn`. If it is cancelled, it gives up its place."""
        turn = self._inner.turn(url, longest_wait, lease_time)
        while (lease := Lease(await wait_async(turn.next_lease()))).is_robots:
            with lease:
                try:
                    response = await (get(lease.url) if get else asyncio.to_thread(self._get_robots, lease))
                except Exception as error:
                    lease.fail(error)
                else:
                    await lease.finish_async(response)
        return lease

    def _get_robots(self, lease: Lease) -> AnyResponse:
        return fetch_robots(lease.url, {"User-Agent": self._inner.agent, **lease.headers})

    def stats(self) -> Stats:
        """The figures of the whole crawl."""
        return stats_of(json.loads(wait(self._inner.stats())))

    def explain(self, url: str) -> Explanation:
        """Why a URL was, will be or will not be fetched."""
        data, text = wait(self._inner.explain(url))
        return explanation_of(json.loads(data), text)

    def host(self, name: str) -> HostReport | None:
        """One host, or None if the crawl has not met it."""
        data = wait(self._inner.host(name))
        return host_of(json.loads(data)) if data else None

    def hosts(self) -> Iterator[HostReport]:
        """Every host of the crawl, in no order."""
        return map(host_of, _listed(self._inner.hosts()))

    def urls(self, *, fate: Fate | None = None, host: str | None = None) -> Iterator[UrlReport]:
        """The crawl's URLs, or those with one fate or of one host."""
        return map(url_of, _listed(self._inner.urls(fate, host)))

    def pause(self, host: str, duration: Duration | None = None) -> None:
        """Sends a host no request for this long, or until it is resumed."""
        wait(self._inner.pause(host, math.inf if duration is None else duration))

    def resume(self, host: str) -> None:
        """Ends a `pause`. The site's own delay, back-off and embargo still hold."""
        wait(self._inner.resume(host))

    def set_delay(self, host: str, delay: Duration) -> None:
        """Makes a host rest at least this long between requests. Zero takes that back."""
        wait(self._inner.set_delay(host, delay))

    def forget(self, host: str) -> None:
        """Drops all of a host's URLs, queued and finished. A rest or pause that it is owed is kept."""
        wait(self._inner.forget(host))

    def release_traps(self, host: str) -> None:
        """Queues a host's URLs that were set aside as a trap."""
        wait(self._inner.release_traps(host))

    def retry_failed(self) -> None:
        """Queues every failed URL again, as after an outage on your side."""
        wait(self._inner.retry_failed())

    def close(self) -> None:
        """Saves everything, lets go of the state and ends every iteration. Closing again does nothing.

        A lease that is still out is leased again in the next run.
        """
        wait(self._inner.close())

    async def close_async(self) -> None:
        """As `close`."""
        await wait_async(self._inner.close())

    def __enter__(self) -> Frontier:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Frontier:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close_async()


def _total(tallies: list[tuple[int, int, int, list[tuple[int, str]]]]) -> Added:
    new = duplicate = forwarded = 0
    refused: list[tuple[int, str]] = []
    for number, (more_new, more_duplicate, more_forwarded, more_refused) in enumerate(tallies):
        new += more_new
        duplicate += more_duplicate
        forwarded += more_forwarded
        refused += [(number * BATCH + position, why) for position, why in more_refused]
    return Added(new, duplicate, forwarded, refused)


def _listed(listing: _native.Listing) -> Iterator[dict[str, Any]]:
    while part := wait(listing.next()):
        yield from json.loads(part)
