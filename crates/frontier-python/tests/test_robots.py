"""robots.txt from Python. The rules themselves are tested in Rust."""

from __future__ import annotations

import random
from datetime import timedelta

import pytest

from polite_frontier import InvalidInputError, robots
from polite_frontier.scrapy import RobotParser

FILE = """\
User-agent: *
Disallow: /

User-agent: mybot
Disallow: /cart
Allow: /cart/help
Crawl-delay: 2.5
Sitemap: /map.xml
"""


def test_a_verdict_names_its_line() -> None:
    rules = robots.parse(FILE, "MyBot")
    verdicts = [rules.check(url) for url in ("https://example.com/cart/1", "/cart/help", "/")]
    assert [(bool(it), it.line, it.rule) for it in verdicts] == [
        (False, 5, "Disallow: /cart"),
        (True, 6, "Allow: /cart/help"),
        (True, None, None),
    ]
    assert rules.delay == timedelta(seconds=2.5)
    assert rules.sitemaps("https://example.com/robots.txt") == ["https://example.com/map.xml"]


def test_the_agent_its_fallbacks_and_the_dialect_choose_the_rules() -> None:
    assert not robots.parse(FILE.encode(), "other").allows("/")
    assert robots.parse(FILE, "other", fallback_agents=["mybot"]).allows("/")
    assert not robots.parse(FILE, "mybot", dialect="1994").allows("/cart/help")
    with pytest.raises(InvalidInputError, match='pass only "MyBot"'):
        robots.parse(FILE, "Mozilla/5.0 (compatible; MyBot)")
    assert robots.agent_of("Mozilla/5.0 (compatible; MyBot)") == "MyBot"


def test_the_lint_finds_a_mistake() -> None:
    [finding] = robots.lint("User-agent: *\nDisallow: admin/\n")
    assert (finding.code, finding.line) == ("no-leading-slash", 2)
    assert finding.message


def test_any_bytes_are_a_file() -> None:
    dice = random.Random(1)
    pieces = [
        b"User-agent: *\n",
        b"Disallow: /",
        b"Crawl-delay: ",
        b"9" * 30,
        b"\n",
        b"\xff\xfe",
        b"*",
        b"$",
        b"%",
    ]
    for _ in range(2000):
        file = b"".join(dice.choices(pieces, k=dice.randrange(12)))
        rules = robots.parse(file, "mybot")
        assert rules.allows("/a") == rules.check("/a").allowed
        assert rules.delay is None or rules.delay >= timedelta(0)
        assert all(finding.line >= 1 for finding in robots.lint(file))


def test_scrapys_parser_takes_a_whole_header_on_each_call() -> None:
    parser = RobotParser(FILE.encode())
    assert parser.allowed(b"https://example.com/a", b"Mozilla/5.0 (compatible; MyBot/1.0)")
    assert not parser.allowed("https://example.com/a", "Mozilla/5.0 (X11; Linux x86_64) Firefox/130.0")
    assert (parser.crawl_delay("MyBot/1.0"), parser.crawl_delay("other")) == (2.5, None)
