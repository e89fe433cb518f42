"""What the add-on saves with a URL, as the frontier's data. This is a stored format."""

from __future__ import annotations

import hashlib
import json
import math
import secrets
from typing import Any, NamedTuple

from .._request import Entry

MAGIC = b"scrapy 1 "
# A tracked URL's data may have 1 MiB. The rest is for a child that names this as its parent.
LARGEST = 1_000_000
# Scrapy's priorities are kept as they are up to here, and then in steps of a factor of 1.41.
EXACT_PRIORITY = 100
HIGHEST_PRIORITY = 126


class Record(NamedTuple):
    """Either `request` or `kept` says what the URL stands for.

    Attributes:
        id: Names it in the crawl. Duplicates by Scrapy's fingerprint have the same.
        variant: Tells it from other requests for the URL, where there are several.
        is_unique: It is a duplicate of nothing, as with `dont_filter`.
        is_redirect: A site has sent us to it, so `Clean-param` must not fold it.
        request: The request's attributes, from `Codec`.
        kept: The run that holds the request in memory, under `id`.
        parent: For a kept request, the stored one that led to it. Fetching that again makes it again.
        is_from_start: A kept request that descends from `start`, which every run repeats.
        route: For a kept request, the way that its robots.txt must go.
        is_repeat: It is fetched again to make the requests that another run had kept.
        is_foreign: Something else has added it, such as `frontier add`.
        ticket: Set only in a state of format 2, for a download that nobody waits for any more.
        receipt: Set only in a state of format 2, in the notice of a page that was fetched and not dealt with.
    """

    url: str
    id: int
    priority: int = 0
    depth: int = 0
    variant: int | None = None
    is_unique: bool = False
    is_redirect: bool = False
    request: dict[str, Any] | None = None
    kept: int | None = None
    parent: Record | None = None
    is_from_start: bool = False
    route: dict[str, Any] | None = None
    is_repeat: bool = False
    is_foreign: bool = False
    ticket: int | None = None
    receipt: int | None = None

    def entry(self, *, track: int | None, again: bool = False) -> Entry:
        """`track` is a number that the host has not seen, unless this is to be a duplicate."""
        data = MAGIC + json.dumps(self._as_json(), separators=(",", ":")).encode()
        return Entry(self.url, self.priority, self.depth, None, data, again, track, self.variant)

    def _as_json(self) -> dict[str, Any]:
        defaults = self._field_defaults
        fields = {name: value for name, value in self._asdict().items() if value != defaults.get(name)}
        if self.parent:
            fields["parent"] = self.parent._as_json()
        return fields


def read_record(url: str, data: bytes) -> Record:
    """A URL that something else has added, such as `frontier add`, is a plain request. It raises `ValueError`."""
    if not data.startswith(MAGIC):
        return Record(url, id_of(url.encode()), request={}, is_foreign=True)
    try:
        return _of_json(json.loads(data.removeprefix(MAGIC)))
    except (TypeError, AttributeError, RecursionError) as error:
        raise ValueError(error) from None


def _of_json(fields: dict[str, Any]) -> Record:
    parent = fields.pop("parent", None)
    record = Record(**fields, parent=_of_json(parent) if parent else None)
    for value, allowed in [
        (record.id, range(2**64)),
        (record.variant or 0, range(2**64)),
        (record.priority, range(-128, 128)),
        (record.depth, range(2**32)),
    ]:
        if not isinstance(value, int) or value not in allowed:
            raise ValueError("a number is out of its range")
    if not isinstance(record.url, str):
        raise ValueError("its URL is no string")
    return record


def new_id() -> int:
    # Not `random`, which a spider may seed alike in each run.
    return secrets.randbits(64)


def id_of(fingerprint: bytes, run: int = 0) -> int:
    """With a `run`, it is the same only within that run."""
    digest = hashlib.blake2b(fingerprint, digest_size=8, salt=run.to_bytes(8, "big")).digest()
    return int.from_bytes(digest, "big")


def priority_of(priority: int) -> int:
    """Scrapy's priorities have no bounds, and the frontier's fit a byte."""
    size = abs(priority)
    if size > EXACT_PRIORITY:
        steps = math.ceil(2 * (math.log2(size) - math.log2(EXACT_PRIORITY)))
        size = min(EXACT_PRIORITY + steps, HIGHEST_PRIORITY)
    return size if priority >= 0 else -size
