"""The way that a request takes to its site, such as a proxy. Its robots.txt must take the same."""

from __future__ import annotations

import json
from collections import OrderedDict
from typing import Any, TypeAlias
from urllib.parse import urlsplit

from scrapy import Request

from ._record import Record, read_record
from ._run import Run
from ._values import decode, encode

META = ("proxy", "_auth_proxy", "bindaddress")
HEADER = "Proxy-Authorization"
REMEMBERED = 10_000

Route: TypeAlias = dict[str, Any]


def route_of(request: Request) -> Route:
    route = {key: request.meta[key] for key in META if key in request.meta}
    # The environment's proxy is chosen anew for each request.
    if request.meta.get("_scheme_proxy"):
        return {key: value for key, value in route.items() if key == "bindaddress"}
    if HEADER in request.headers:
        route[HEADER] = request.headers[HEADER]
    return route


def stored_route_of(request: Request) -> Route | None:
    return {key: encode(value) for key, value in route_of(request).items()} or None


def send_by(request: Request, route: Route) -> None:
    request.meta.update({key: value for key, value in route.items() if key in META})
    if HEADER in route:
        request.headers[HEADER] = route[HEADER]


def _origin(url: str) -> tuple[str, str]:
    parts = urlsplit(url.lower())
    usual_port = ":443" if parts.scheme == "https" else ":80"
    return parts.scheme, parts.netloc.rpartition("@")[2].removesuffix(usual_port)


def _route_in(record: Record) -> Route:
    fields = record.request or {}
    stored = Request("data:,", meta=decode(fields.get("meta")), headers=decode(fields.get("headers")))
    return route_of(stored) | {key: decode(value) for key, value in (record.route or {}).items()}


class Routes:
    """Knows the route of each origin that has requests queued, and keeps names from the DNS once any has a proxy."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._recent: OrderedDict[tuple[str, str], Route] = OrderedDict()

    def note(self, request: Request) -> None:
        route, origin = route_of(request), _origin(request.url)
        if route.get("proxy"):
            self._run.lookups.stop()
        # If some of an origin's requests hide the user's address, so does its robots.txt.
        if route.get("proxy") or not self._recent.get(origin, {}).get("proxy"):
            self._recent[origin] = route
        self._recent.move_to_end(origin)
        if len(self._recent) > REMEMBERED:
            self._recent.popitem(last=False)

    async def to(self, robots_url: str) -> Route:
        origin = _origin(robots_url)
        if origin in self._recent:
            return self._recent[origin]
        # Another run or process has queued its requests.
        listing = self._run.frontier.queued_data(robots_url)
        while part := await self._run.calls.result(listing.next()):
            records = [
                read_record(url, data.encode()) for url, data in json.loads(part) if _origin(url) == origin
            ]
            if routes := [_route_in(record) for record in records]:
                return next((route for route in routes if route.get("proxy")), routes[0])
        return {}
