"""Keeping out of the state the secrets that middlewares have put on a request, and will put on it again.

A redirect, or any other copy of a request that has been sent, inherits them.
"""

from __future__ import annotations

import hashlib
import re
from weakref import WeakKeyDictionary

from scrapy import Request

# In `meta`, so that copies inherit it: digests of the headers that were added, and whether the proxy was.
ADDED = "_polite_frontier_added"
SECRET = re.compile(rb"auth|cookie|token|key|secret|session|signature", re.IGNORECASE)
PROXY = "proxy"
PROXY_META = (PROXY, "_auth_proxy", "_scheme_proxy")
PROXY_HEADER = b"Proxy-Authorization"


def _secret_headers(request: Request) -> dict[bytes, str]:
    def digest(name: bytes, values: list[bytes]) -> str:
        return hashlib.blake2b(b"\n".join([name, *values]), digest_size=8).hexdigest()

    return {name: digest(name, values) for name, values in request.headers.items() if SECRET.search(name)}


class Secrets:
    def __init__(self) -> None:
        self._on_arrival: WeakKeyDictionary[Request, tuple[set[str], bool]] = WeakKeyDictionary()

    def before_middlewares(self, request: Request) -> None:
        self._on_arrival[request] = set(_secret_headers(request).values()), PROXY in request.meta

    def after_middlewares(self, request: Request) -> None:
        own, had_proxy = self._on_arrival.pop(request, (set(), False))
        headers = _secret_headers(request)
        if had_proxy:
            # Scrapy has moved the credentials of the request's own proxy there, and has no other copy.
            headers.pop(PROXY_HEADER, None)
        added = {*headers.values()} - own | ({PROXY} if PROXY in request.meta and not had_proxy else set())
        if added:
            request.meta[ADDED] = sorted({*added, *request.meta.get(ADDED, ())})


def without_added_secrets(request: Request) -> Request:
    if ADDED not in request.meta:
        return request
    plain = request.copy()
    added = plain.meta.pop(ADDED)
    dropped = [name for name, digest in _secret_headers(request).items() if digest in added]
    for name in dropped:
        del plain.headers[name]
    # A proxy that the spider has named since is its own.
    if PROXY in added and (PROXY_HEADER in dropped or plain.meta.get("_scheme_proxy")):
        for key in PROXY_META:
            plain.meta.pop(key, None)
    return plain
