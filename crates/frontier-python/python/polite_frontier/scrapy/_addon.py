"""Putting our parts in the place of Scrapy's."""

from __future__ import annotations

from scrapy.downloadermiddlewares.retry import RetryMiddleware
from scrapy.downloadermiddlewares.robotstxt import RobotsTxtMiddleware
from scrapy.settings import BaseSettings

from ._log import logger
from ._middlewares import (
    ArrivalMiddleware,
    ChallengeMiddleware,
    NetworkMiddleware,
    ParentMiddleware,
    RetryingMiddleware,
)
from ._scheduler import Scheduler
from ._settings import is_set

# One step nearer to the engine than Scrapy's retries were, so that a project's own retries go first.
PLACE_OF_RETRIES = 549
# After a body has been decompressed, and before its meta refresh is followed.
PLACE_OF_CHALLENGES = 585
# Past every other, so that it sees just what is sent and received.
NEXT_TO_THE_NETWORK = 1_000_000
NEXT_TO_THE_ENGINE = -1_000_000


class Addon:
    """Stands in for Scrapy's scheduler, duplicate filter, robots.txt middleware, retries and delay."""

    def update_settings(self, settings: BaseSettings) -> None:
        logger.info(
            "The frontier stands in for the scheduler (%s), the duplicate filter, RobotsTxtMiddleware, "
            "RetryMiddleware and the download delay",
            settings["SCHEDULER"],
        )
        if is_set(settings, "ROBOTSTXT_OBEY") and not settings.getbool("ROBOTSTXT_OBEY"):
            logger.warning("ROBOTSTXT_OBEY is false, but the frontier always obeys robots.txt")
        settings.set("SCHEDULER", Scheduler, "cmdline")
        # Scrapy counts its delay from the start of a request and we from the end, so with no jitter its own
        # never binds, and `DOWNLOAD_DELAY` can stay as it is.
        settings.set("DOWNLOAD_DELAY_JITTER", 0, "cmdline")
        for middleware, place in [
            (RobotsTxtMiddleware, None),
            (RetryMiddleware, None),
            (ArrivalMiddleware, NEXT_TO_THE_ENGINE),
            (RetryingMiddleware, PLACE_OF_RETRIES),
            (ChallengeMiddleware, PLACE_OF_CHALLENGES),
            (NetworkMiddleware, NEXT_TO_THE_NETWORK),
        ]:
            settings.set_in_component_priority_dict("DOWNLOADER_MIDDLEWARES", middleware, place)
        settings.set_in_component_priority_dict("SPIDER_MIDDLEWARES", ParentMiddleware, NEXT_TO_THE_ENGINE)
