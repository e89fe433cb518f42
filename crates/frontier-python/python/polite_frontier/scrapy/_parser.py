"""Our reading of robots.txt, for Scrapy's own middleware."""

from __future__ import annotations

from functools import lru_cache

import scrapy.robotstxt
from scrapy.crawler import Crawler

from .. import robots

# The name for a header that names no crawler. No site has a group for it, so the `*` group applies.
NAMELESS = "_"


@lru_cache(maxsize=1024)
def _agent(header: str | bytes) -> str:
    return robots.agent_of(_text(header)) or NAMELESS


def _text(value: str | bytes) -> str:
    return value if isinstance(value, str) else value.decode(errors="replace")


class RobotParser(scrapy.robotstxt.RobotParser):
    """A class for `ROBOTSTXT_PARSER`. The add-on has no need of it."""

    def __init__(self, robotstxt_body: bytes) -> None:
        self._file = robotstxt_body
        self._rules_by_agent: dict[str, robots.Rules] = {}

    @classmethod
    def from_crawler(cls, crawler: Crawler, robotstxt_body: bytes) -> RobotParser:
        return cls(robotstxt_body)

    def allowed(self, url: str | bytes, user_agent: str | bytes) -> bool:
        """Whether the crawler that a whole `User-Agent` header names may fetch the URL."""
        return self._rules(user_agent).allows(_text(url))

    def crawl_delay(self, user_agent: str | bytes) -> float | None:
        """The seconds that `Crawl-delay` or `Request-rate` asks of that crawler."""
        delay = self._rules(user_agent).delay
        return None if delay is None else delay.total_seconds()

    def _rules(self, header: str | bytes) -> robots.Rules:
        agent = _agent(header)
        rules = self._rules_by_agent.get(agent)
        if rules is None:
            rules = self._rules_by_agent[agent] = robots.parse(self._file, agent)
        return rules
