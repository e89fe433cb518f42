"""Parsing, matching and linting robots.txt, with no I/O.

>>> rules = parse("User-agent: *\\nDisallow: /cart", "mybot")
>>> rules.check("https://example.com/cart/1")
<disallowed by line 2: Disallow: /cart>
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from . import _native
from ._native import Rules, Verdict, agent_of

__all__ = ["Finding", "Rules", "Verdict", "agent_of", "lint", "parse"]


@dataclass(frozen=True, slots=True)
class Finding:
    """One cause of trouble in a file.

    Attributes:
        code: A stable name for its kind, such as "site-closed".
        line: The first line that shows it, from 1. `more_lines` have the same cause.
        message: What crawlers will really do.
        help: How to mend it.
    """

    code: str
    severity: Literal["note", "warning", "error"]
    line: int
    more_lines: list[int]
    message: str
    help: str


def parse(
    file: bytes | str,
    agent: str,
    *,
    fallback_agents: Iterable[str] = (),
    dialect: Literal["standard", "google", "yandex", "1994"] = "standard",
) -> Rules:
    """Reads what a file asks of one crawler. Any bytes are a valid file, and the first 500 KiB count.

    Args:
        file: Best given as it was served, in bytes.
        agent: A name such as "mybot". `agent_of` finds it in a whole `User-Agent` header.
        fallback_agents: Names whose groups apply when no earlier name has one.
        dialect: Whose reading of the file to follow. The frontier's is "standard", RFC 9309.
    """
    fallbacks = [fallback_agents] if isinstance(fallback_agents, str) else list(fallback_agents)
    return Rules._parse(_as_bytes(file), agent, fallbacks, dialect)


def lint(file: bytes | str) -> list[Finding]:
    """Finds what a file does that its author probably did not mean, in order of line."""
    return [Finding(*finding) for finding in _native.lint(_as_bytes(file))]


def _as_bytes(file: bytes | str) -> bytes:
    return file.encode(errors="replace") if isinstance(file, str) else bytes(memoryview(file))
