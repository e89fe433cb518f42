"""The keyword arguments of `Frontier` and `crawl`. None always asks for the default."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Literal, TypeAlias, TypedDict

Duration: TypeAlias = timedelta | float
Path: TypeAlias = str | os.PathLike[str]
State: TypeAlias = Path | None
Purpose: TypeAlias = Literal["search", "ai-input", "ai-train"]


class _Politeness(TypedDict, total=False):
    config: Path | None
    blocklist: Path | None
    purpose: Purpose | Sequence[Purpose] | None
    signing_key: Path | None
    key_directory: str | None
    signature_agent: Literal["string", "dictionary"] | None
    fallback_agents: Sequence[str] | None
    delay: Duration | None
    slowdown: float | None
    max_rate: float | None
    max_per_address: int | None
    max_wait: Duration | None
    max_tries: int | None
    max_pages_per_host: int | None
    max_pages_per_domain: int | None
    max_hosts_per_domain: int | None
    lease_time: Duration | None
    revisit_after: Duration | None
    takeover: Duration | None
    memory: int | None
    create: bool | None


class FrontierOptions(_Politeness, total=False):
    max_in_flight: int | None
    avoid_traps: bool | None
    resolve_hosts: bool | None


class CrawlOptions(_Politeness, total=False):
    scope: Literal["host", "domain", "prefix", "any"] | None
    include: Sequence[str] | None
    exclude: Sequence[str] | None
    strip_params: Sequence[str] | None
    max_depth: int | None
    max_pages: int | None
    max_time: Duration | None
    max_body: int | None
    sitemaps: bool | None
    requisites: bool | None
    text: bool | None
    files: Path | None
    files_type: Sequence[str] | None
    max_file: int | None
    links: bool | None
    concurrency: int | None
    timeout: Duration | None
    contact: str | None
    user_agent: str | None
    headers: Mapping[str, str] | None
    header_for: Sequence[str] | None
    cookies: bool | None
    fresh: bool | None
    without_secrets: bool | None
    allow_private: bool | None
