"""The programs of `docs/python.md`, each run as it is written, but against a site on loopback."""

from __future__ import annotations

import re
import subprocess
import sys
from pathlib import Path

import pytest

from conftest import MakeSite
from web import links, rules

MANUAL = (Path(__file__).parents[3] / "docs/python.md").read_text()
PROGRAMS = re.findall(r"^```python\n(.*?)^```", MANUAL, re.MULTILINE | re.DOTALL)
# For each program, the pages that it fetches and something that it prints.
OUTCOMES = [
    (["/", "/about"], "200 {site}/about"),
    (["/", "/about"], "200 {site}/about"),
    (["/", "/about"], "done"),
    (["/", "/about"], "'id': 17"),
    ([], "False 3 Disallow: /cart 0:00:05"),
]


@pytest.mark.parametrize(
    ("program", "outcome"), list(zip(PROGRAMS, OUTCOMES, strict=True)), ids=range(len(OUTCOMES))
)
def test_a_program_of_the_manual(
    program: str, outcome: tuple[list[str], str], site: MakeSite, tmp_path: Path
) -> None:
    web = site({"/robots.txt": rules("Disallow: /private"), "/": links("/about", "/private")})
    # A row may not name a private address, as a real site's has not.
    program = program.replace("https://example.com", web.url).replace(
        "max_depth=1", "max_depth=1, allow_private=True"
    )
    run = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, check=False
    )

    pages, printed = outcome
    assert (run.returncode, run.stderr, web.pages) == (0, "", pages)
    assert printed.format(site=web.url) in run.stdout
    assert all(gap >= 1 for gap in web.gaps())
