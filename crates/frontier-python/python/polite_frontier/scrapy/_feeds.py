"""Warning of feeds that would lose the items of pages that the state calls done."""

from __future__ import annotations

from pathlib import PurePath
from typing import Any
from urllib.parse import urlsplit

from scrapy.settings import BaseSettings

from ._log import logger

LOCAL_SCHEMES = ("", "file", "stdout")
WHOLE_FILE_FORMATS = ("json", "xml")


def warn_of_fragile_feeds(settings: BaseSettings) -> None:
    for uri, options in settings.getdict("FEEDS").items():
        parts = urlsplit(str(uri))
        if weakness := _weakness(parts.scheme, options):
            logger.warning(
                "The feed %s %s; for a crawl that can be resumed, append JSON Lines or CSV to a plain local file",
                # The rest of its URI may hold a password.
                PurePath(parts.path).name,
                weakness,
            )


def _weakness(scheme: str, options: dict[str, Any]) -> str | None:
    if scheme not in LOCAL_SCHEMES:
        return "is stored only as it ends, so a crash loses its items"
    if options.get("postprocessing"):
        return "is post-processed, so a crash may lose its items"
    if options.get("overwrite"):
        return "is overwritten, so a resumed crawl loses the items of earlier runs"
    if options.get("format") in WHOLE_FILE_FORMATS:
        return "is one document, so it is malformed after a second run"
    return None
