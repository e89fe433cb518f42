"""From Scrapy's settings to an open frontier."""

from __future__ import annotations

import math
import os
import re
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from urllib.request import getproxies

from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings

from .. import _native
from .._errors import InvalidInputError, NotACrawlError
from .._waiting import wait
from ._log import logger

DEFAULT_DELAY = 1.0
DEFAULT_MAX_WAIT = "15m"
# Every lease is ended by us, and a request may set itself any time-out, so none may expire first.
LEASE_TIME = timedelta(days=30)
MOST_TRIES = 255


def is_set(settings: BaseSettings, name: str) -> bool:
    return (settings.getpriority(name) or 0) > SETTINGS_PRIORITIES["default"]


@dataclass(frozen=True)
class Opened:
    frontier: _native.Frontier
    is_durable: bool
    max_wait: float


def open_frontier(settings: BaseSettings) -> Opened:
    agent, state, max_wait = _agent(settings), _state(settings), _max_wait(settings)
    delay = settings.getfloat("DOWNLOAD_DELAY") if is_set(settings, "DOWNLOAD_DELAY") else DEFAULT_DELAY
    options = {
        "delay": delay,
        "max_wait": max_wait,
        "max_tries": _max_tries(settings),
        "max_in_flight": settings.getint("CONCURRENT_REQUESTS") or None,
        "lease_time": LEASE_TIME,
        "resolve_hosts": settings.getbool("POLITE_FRONTIER_RESOLVE_HOSTS", not _has_proxy(settings)),
    }
    frontier = wait(_native.open_frontier(agent, state, options))
    if max_wait < math.inf:
        # A new stream of leases starts after each end, so the spider can still add requests.
        frontier.seal()
    # A database's URL may hold a password.
    place = "the database" if frontier.is_cluster else state or "memory"
    logger.info("Crawling as %r with a delay of at least %g s, and the state in %s", agent, delay, place)
    return Opened(frontier, is_durable=state is not None, max_wait=max_wait)


def _agent(settings: BaseSettings) -> str:
    header = settings.get("ROBOTSTXT_USER_AGENT") or settings.get("USER_AGENT") or ""
    if agent := _native.agent_of(header.decode("latin-1") if isinstance(header, bytes) else header):
        return agent
    agent = re.sub(r"[^A-Za-z0-9_-]", "_", settings.get("BOT_NAME") or "scrapybot")
    logger.warning(
        "The user agent names no crawler, so robots.txt is read for %r; set ROBOTSTXT_USER_AGENT to choose",
        agent,
    )
    return agent


def _state(settings: BaseSettings) -> str | None:
    if state := settings.get("POLITE_FRONTIER_STATE"):
        return str(os.fspath(state))
    if not settings.get("JOBDIR"):
        return None
    job = Path(settings["JOBDIR"])
    if _has_queued_requests(job):
        raise NotACrawlError(
            f"JOBDIR {str(job)!r} holds requests that Scrapy's own scheduler queued; "
            "finish that job without the add-on, or choose another folder"
        )
    # A crawl starts only in an empty folder, and a log or a feed may be there first.
    is_taken = job.is_dir() and any(job.iterdir()) and not (job / "FORMAT").exists()
    return str(job / "frontier" if is_taken else job)


def _has_queued_requests(job: Path) -> bool:
    """Scrapy deletes a queue's files when it closes an empty one, and keeps only the list of queues."""
    files = (path for path in (job / "requests.queue").rglob("*") if path.is_file())
    return any(path.name != "active.json" for path in files)


def _max_wait(settings: BaseSettings) -> float:
    given = settings.get("POLITE_FRONTIER_MAX_WAIT", DEFAULT_MAX_WAIT)
    if given == math.inf:
        return math.inf
    try:
        seconds = _native.seconds_of(str(given.total_seconds() if isinstance(given, timedelta) else given))
    except InvalidInputError as error:
        raise InvalidInputError(f"POLITE_FRONTIER_MAX_WAIT is {given!r}; {error}") from None
    return math.inf if seconds is None else seconds


def _max_tries(settings: BaseSettings) -> int | None:
    if not settings.getbool("RETRY_ENABLED"):
        return 1
    if not is_set(settings, "RETRY_TIMES"):
        return None
    return min(max(settings.getint("RETRY_TIMES"), 0) + 1, MOST_TRIES)


def _has_proxy(settings: BaseSettings) -> bool:
    return settings.getbool("HTTPPROXY_ENABLED") and not {"http", "https"}.isdisjoint(getproxies())
