"""Turns for the requests that reach the network with no lease, such as those of the media pipelines."""

from __future__ import annotations

from collections.abc import Callable

from scrapy import Request
from scrapy.exceptions import IgnoreRequest
from scrapy.utils.asyncio import call_later
from scrapy.utils.httpobj import urlparse_cached

from .._errors import FrontierError, NoTurnError
from .._native import Call, Lease
from ._calls import uncancelled
from ._log import count, error_for
from ._robots import RobotsFetches
from ._routes import Routes, route_of
from ._run import Run

# A middleware that keeps a lease from the network for this many seconds may be waiting for a turn.
STUCK_AFTER = 1.0
LOOK_EVERY = 0.25
# A lease lasts this many seconds longer than its download may take, for a wait in Scrapy's own slot.
SPARE_TIME = 120.0
HELD_UP = "a middleware is holding up its host's robots.txt; let requests with dont_obey_robotstxt pass"


class Turns:
    def __init__(self, run: Run, routes: Routes, robots: RobotsFetches) -> None:
        self._run, self._routes, self._robots = run, routes, robots
        # The calls that wait, and their hosts.
        self._waiting: dict[Call[Lease], str | None] = {}
        self._checks: list[Callable[[], None]] = [self._refuse_those_held_up]
        self._is_looking = False

    def while_waiting(self, check: Callable[[], None]) -> None:
        """Has `check` run now and then while any turn waits."""
        self._checks.append(check)

    async def wait(self, request: Request) -> Lease:
        """It raises what the request's errback is to get."""
        self._routes.note(request)
        timeout = request.meta.get("download_timeout")
        turn = self._run.frontier.turn(request.url, None, timeout + SPARE_TIME if timeout else None)
        with self._run.engine.not_counted(request):
            while (lease := await self._result(turn.next_lease(), request)).is_robots:
                await uncancelled(self._robots.fetch(lease, route_of(request)))
        return lease

    async def _result(self, call: Call[Lease], request: Request) -> Lease:
        self._waiting[call] = urlparse_cached(request).hostname
        if not self._is_looking:
            self._is_looking = True
            call_later(LOOK_EVERY, self._look)
        try:
            return await self._run.calls.result(call)
        except NoTurnError as error:
            kind = "waited_too_long" if error.kind == "later" else error.kind
            raise error_for(self._run.crawler, request.url, kind, str(error)) from None
        except FrontierError:
            if call in self._waiting:
                raise
            count(self._run.crawler, "robots_held_up", "%s is not fetched: %s", request, HELD_UP)
            raise IgnoreRequest(HELD_UP) from None
        finally:
            self._waiting.pop(call, None)

    def _look(self) -> None:
        self._is_looking = bool(self._waiting)
        if self._is_looking:
            call_later(LOOK_EVERY, self._look)
            for check in self._checks:
                check()

    def _refuse_those_held_up(self) -> None:
        if hosts := self._robots.hosts_held_up(5 * STUCK_AFTER):
            for call in [call for call, host in self._waiting.items() if host in hosts]:
                del self._waiting[call]
                self._run.calls.interrupt(call)
