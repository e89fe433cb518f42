"""The package's exceptions."""

from __future__ import annotations

from datetime import timedelta
from typing import Literal


class FrontierError(Exception):
    """The base of all that this package raises. A page that fails raises nothing."""


class InvalidInputError(FrontierError, ValueError):
    """An agent, URL, host name, setting or response is not valid."""


class ClosedError(FrontierError):
    """The frontier is closed, or the lease has ended."""


class NoTurnError(FrontierError):
    """`Frontier.turn` has given no lease.

    Attributes:
        kind: "denied" by robots.txt, "blocked", "refused" as a URL, "unreachable", or to be asked for "later".
        come_back_in: For "later", how long until that is worth it, unless it is up to an operator.
    """

    def __init__(
        self,
        message: str,
        kind: Literal["denied", "blocked", "refused", "unreachable", "later"],
        seconds: float | None,
    ) -> None:
        super().__init__(message, kind, seconds)
        self.kind = kind
        # A site can ask for a delay that no `timedelta` holds.
        longest = timedelta.max.days * 86_400
        self.come_back_in = None if seconds is None else timedelta(seconds=min(seconds, longest))

    def __str__(self) -> str:
        return str(self.args[0])


class StateError(FrontierError):
    """The folder or database cannot be used. Whatever was acknowledged is safe."""


class StateInUseError(StateError):
    """Another process, or another frontier of this one, holds the folder."""


class NotACrawlError(StateError):
    """The state holds something other than a crawl or, with `create=False`, nothing."""
