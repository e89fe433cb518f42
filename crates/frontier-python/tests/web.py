"""Sites on loopback that record each request as their owner would see it."""

from __future__ import annotations

import itertools
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, TypeAlias

_addresses = (f"127.79.{number // 250}.{number % 250 + 1}" for number in itertools.count())


@dataclass
class Answer:
    body: str | bytes = ""
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    takes: float = 0
    hangs_up: bool = False


@dataclass
class Visit:
    method: str
    path: str
    headers: dict[str, str]
    body: bytes
    began: float
    ended: float = float("inf")


Route: TypeAlias = Answer | list[Answer] | Callable[[Visit], Answer]


def links(*paths: str) -> Answer:
    return Answer("".join(f'<a href="{path}">link</a>' for path in paths))


def rules(*lines: str) -> Answer:
    return Answer("\n".join(["User-agent: *", *lines]), headers={"Content-Type": "text/plain"})


def moved(path: str, status: int = 302) -> Answer:
    return Answer(status=status, headers={"Location": path})


class Site:
    """A list of answers is given in turn, and its last from then on. Other paths are empty pages."""

    def __init__(self, routes: Mapping[str, Route]) -> None:
        self.routes: dict[str, Route] = {"/robots.txt": Answer(status=404), **routes}
        self.visits: list[Visit] = []
        self.host = next(_addresses)
        self._server = ThreadingHTTPServer((self.host, 0), _Handler, bind_and_activate=False)
        # Its own `server_bind` would look the address up in the DNS.
        self._server.socket.bind((self.host, 0))
        self._server.server_activate()
        vars(self._server)["site"] = self
        self.url = f"http://{self.host}:{self._server.socket.getsockname()[1]}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def answer(self, visit: Visit) -> Answer:
        route = self.routes.get(visit.path, Answer())
        if isinstance(route, list):
            return route.pop(0) if len(route) > 1 else route[0]
        return route(visit) if callable(route) else route

    @property
    def pages(self) -> list[str]:
        return [visit.path for visit in self.visits if visit.path != "/robots.txt"]

    def gaps(self) -> list[float]:
        """From the end of each request to the start of the next."""
        return [after.began - before.ended for before, after in itertools.pairwise(self.visits)]

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        site: Site = vars(self.server)["site"]
        began, body = time.monotonic(), self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        visit = Visit(self.command, self.path, headers, body, began)
        site.visits.append(visit)
        answer = site.answer(visit)
        time.sleep(answer.takes)
        # Before the answer leaves, so that a slow server can only lengthen a gap.
        visit.ended = time.monotonic()
        if answer.hangs_up:
            self.close_connection = True
            return
        content = answer.body.encode() if isinstance(answer.body, str) else answer.body
        self.send_response(answer.status)
        for name, value in {"Content-Type": "text/html", **answer.headers}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def do_POST(self) -> None:
        self.do_GET()

    def log_message(self, format: str, *args: Any) -> None:
        """The visits are the log."""


def wait_until(condition: Callable[[], object], seconds: float = 60) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.01)
