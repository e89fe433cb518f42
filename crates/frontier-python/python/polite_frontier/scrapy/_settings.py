"""From Scrapy's settings to an open frontier."""

from __future__ import annotations

import math
import os
import re
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings
from scrapy.utils.project import data_path

from .. import _forks, _native
from .._errors import InvalidInputError, NotACrawlError
from .._frontier import Frontier
from .._waiting import wait
from . import _lookups
from ._log import logger

DEFAULT_DELAY = 1.0
DEFAULT_MAX_WAIT = "15m"
# Every lease is ended by us, and a request may set itself any time-out, so none may expire first.
LEASE_TIME = timedelta(days=30)
# The add-on says which try is the last.
MOST_TRIES = 255
OWN_FOLDER = "scrapy"
# Each of these options of the frontier has a setting of its name.
PASSED_ON = ("config", "blocklist", "purpose", "signing_key", "key_directory", "signature_agent")


def is_set(settings: BaseSettings, name: str) -> bool:
    return (settings.getpriority(name) or 0) > SETTINGS_PRIORITIES["default"]


@dataclass(frozen=True)
class Opened:
    """`folder` is for the add-on's own files. There is none if the state is in memory."""

    frontier: _native.Frontier
    folder: Path | None
    is_new: bool


def open_frontier(settings: BaseSettings, spider_name: str) -> Opened:
    agent, state, max_wait = _agent(settings), _state(settings), _max_wait(settings)
    delay = settings.getfloat("DOWNLOAD_DELAY") if is_set(settings, "DOWNLOAD_DELAY") else DEFAULT_DELAY
    options = {
        "delay": delay,
        "max_wait": max_wait,
        "max_tries": MOST_TRIES,
        "max_in_flight": settings.getint("CONCURRENT_REQUESTS") or None,
        "lease_time": LEASE_TIME,
        "resolve_hosts": _lookups.are_wanted(settings),
    }
    options |= {name: settings.get(f"POLITE_FRONTIER_{name.upper()}") for name in PASSED_ON}
    if options["config"] and not is_set(settings, "DOWNLOAD_DELAY"):
        del options["delay"]
    frontier = wait(_native.open_frontier(agent, state, options))
    _forks.guard(state)
    if max_wait < math.inf:
        # A new stream of leases starts after each end, so the spider can still add requests.
        frontier.seal()
    # A database's URL may hold a password.
    place = "the database" if frontier.is_cluster else state or "memory"
    pace = f"a delay of at least {delay:g} s" if "delay" in options else "the pace of the settings file"
    logger.info("Crawling as %r with %s, and the state in %s", agent, pace, place)
    if state is None:
        return Opened(frontier, None, is_new=True)
    # A database has no folder, so each process keeps its own files with its job or its project.
    home = (
        (settings.get("JOBDIR") or data_path(f"polite-frontier/{spider_name}"))
        if frontier.is_cluster
        else state
    )
    folder = Path(home, OWN_FOLDER)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return Opened(frontier, folder, is_new=Frontier._around(frontier).stats().hosts == 0)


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
