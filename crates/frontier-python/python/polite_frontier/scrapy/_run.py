"""What the parts of the add-on share."""

from __future__ import annotations

from dataclasses import dataclass, field

from scrapy.crawler import Crawler

from .. import _native
from ._calls import Calls
from ._engine import Engine
from ._lookups import Lookups
from ._record import new_id


@dataclass(frozen=True)
class Run:
    """One run of one spider.

    Attributes:
        is_durable: Whether the state outlasts the process.
        id: Tells what this run has saved from what earlier runs and other processes have.
    """

    crawler: Crawler
    engine: Engine
    calls: Calls
    frontier: _native.Frontier
    is_durable: bool
    lookups: Lookups
    id: int = field(default_factory=new_id)
