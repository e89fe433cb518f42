"""Fetching a robots.txt with the standard library, for a caller who has named no client."""

from __future__ import annotations

import urllib.request
from urllib.error import HTTPError

from ._lease import Response

TIMEOUT = 60
# The frontier reads no more of a file.
LARGEST = 500 << 10


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *arguments: object, **options: object) -> None:
        """The frontier follows them, each at its host's turn."""


def fetch_robots(url: str, headers: dict[str, str]) -> Response:
    request = urllib.request.Request(url, headers=headers)
    try:
        with urllib.request.build_opener(_NoRedirects).open(request, timeout=TIMEOUT) as answer:
            body = answer.read(LARGEST)
            if answer.length and len(body) < LARGEST:
                raise ConnectionError("its body broke off")
            return Response(answer.status, dict(answer.headers), body)
    except HTTPError as answer:
        with answer:
            return Response(answer.code, dict(answer.headers))
