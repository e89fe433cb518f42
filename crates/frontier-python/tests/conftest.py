from __future__ import annotations

import os
import subprocess
import uuid
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TypeAlias

import pytest

from spider_runs import SpiderRuns
from web import Route, Site

MakeSite: TypeAlias = Callable[[Mapping[str, Route]], Site]
Command: TypeAlias = Callable[..., subprocess.CompletedProcess[str]]


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch: pytest.MonkeyPatch) -> None:
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


@pytest.fixture
def site() -> Iterator[MakeSite]:
    sites: list[Site] = []

    def start(routes: Mapping[str, Route]) -> Site:
        sites.append(Site(routes))
        return sites[-1]

    yield start
    for it in sites:
        it.close()


@pytest.fixture
def spiders(tmp_path: Path) -> Iterator[SpiderRuns]:
    runs = SpiderRuns(tmp_path)
    yield runs
    runs.kill_all()


@pytest.fixture
def command() -> Command:
    """Runs the `frontier` command that the variable FRONTIER names."""
    if "FRONTIER" not in os.environ:
        pytest.skip("FRONTIER does not name the command")

    def run(*arguments: object, text: str = "") -> subprocess.CompletedProcess[str]:
        line = [os.environ["FRONTIER"], *map(str, arguments)]
        return subprocess.run(line, input=text, capture_output=True, text=True, timeout=60, check=False)

    return run


@pytest.fixture
def database() -> str:
    """A new crawl on the throwaway server of `pg_virtualenv`."""
    if "PG_CLUSTER_CONF_ROOT" not in os.environ:
        pytest.skip("it is not run under pg_virtualenv")
    user, password, port, name = (os.environ[f"PG{it}"] for it in ("USER", "PASSWORD", "PORT", "DATABASE"))
    return f"postgres://{user}:{password}@127.0.0.1:{port}/{name}?crawl=test{uuid.uuid4().hex[:8]}"
