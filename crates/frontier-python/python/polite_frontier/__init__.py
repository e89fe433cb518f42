"""A crawl frontier: it tells a crawler which URL it may fetch, and when.

- `Frontier` hands out leases, which you fetch with a client of your own.
- `crawl` fetches too, and yields pages.
- `polite_frontier.robots` reads robots.txt.
- `polite_frontier.scrapy` makes a Scrapy spider polite.

Warnings go to the logger named `polite_frontier`.
"""

from . import robots
from ._crawl import Crawl, crawl
from ._errors import (
    ClosedError,
    FrontierError,
    InvalidInputError,
    NotACrawlError,
    NoTurnError,
    StateError,
    StateInUseError,
)
from ._frontier import Frontier
from ._lease import Lease, Response, Unsettled
from ._native import VERSION as _VERSION
from ._page import Link, Page, Usage
from ._reports import Added, Explanation, HostReport, Stats, UrlReport
from ._request import Request

__version__ = _VERSION

__all__ = [
    "Added",
    "ClosedError",
    "Crawl",
    "Explanation",
    "Frontier",
    "FrontierError",
    "HostReport",
    "InvalidInputError",
    "Lease",
    "Link",
    "NoTurnError",
    "NotACrawlError",
    "Page",
    "Request",
    "Response",
    "StateError",
    "StateInUseError",
    "Stats",
    "Unsettled",
    "UrlReport",
    "Usage",
    "crawl",
    "robots",
]
