"""Opens reports in a real browser: on a desk, on a phone and on paper. The arguments are the binary and a folder."""

import json
import shutil
import subprocess
import sys
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

from playwright.sync_api import Browser, Page, sync_playwright

START = datetime(2026, 5, 1, tzinfo=UTC)
WEEK = 7 * 24 * 3600
HOSTS = 25
PHONE, DESK = 360, 1280
# The browser asks for nothing by itself, and could resolve no name if it did.
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


def time(seconds: float) -> str:
    return (START + timedelta(seconds=seconds)).isoformat().replace("+00:00", "Z")


def request(host: str, seconds: float, **fields: object) -> dict[str, object]:
    line = {
        "url": f"https://{host}/{'long-' * 30}{seconds}",
        "start": time(seconds),
        "end": time(seconds + 0.2),
    }
    identity = {"agent": "mybot", "user_agent": "mybot (+me@example.org)", "contact": "me@example.org"}
    return {
        **line,
        **identity,
        "status": 200,
        "bytes": 9000,
        "delay": 2.0,
        "crawl_delay": 2.0,
        "pauses": [],
        **fields,
    }


def week() -> Iterator[dict[str, object]]:
    for seconds in range(0, WEEK, 10):
        host = f"host{seconds // 10 % HOSTS}.example"
        if seconds % 100_000 == 0:
            yield request(
                host,
                seconds,
                status=429,
                pauses=[{"host": host, "cause": "retry_after", "until": time(seconds + 120)}],
            )
        else:
            yield request(host, seconds)
    yield request("host24.example", WEEK)
    yield request("host24.example", WEEK + 0.5)


def require(holds: bool, what: str) -> None:
    if not holds:
        sys.exit(f"The report fails: {what}")


def printed_text(page: Page, pdf: Path) -> str:
    page.pdf(path=pdf)
    return subprocess.run(["pdftotext", pdf, "-"], check=True, capture_output=True, text=True).stdout


def check(browser: Browser, report: Path, says: str) -> None:
    page = browser.new_page()
    loaded: list[str] = []
    page.on("request", lambda sent: loaded.append(sent.url))
    page.on("console", lambda message: loaded.append(message.text))
    page.goto(report.as_uri())
    require(loaded == [report.as_uri()], f"{report.name} loads or logs {loaded}")
    require(says in page.inner_text("body"), f"{report.name} does not say {says!r}")

    # Paper first, while some sections are still closed.
    text = printed_text(page, report.with_suffix(".pdf"))
    legends = page.locator(".legend li", has_text="gap before a request").count()
    require(text.count("gap before a request") == legends, f"{report.name} prints without some sections")
    keys = page.eval_on_selector_all(
        ".legend i", "keys => keys.map(key => getComputedStyle(key).borderLeftWidth)"
    )
    require("0px" not in keys, f"{report.name} has a legend that needs backgrounds to be printed")

    page.evaluate("document.querySelectorAll('details').forEach(section => section.open = true)")
    for width in (DESK, PHONE):
        page.set_viewport_size({"width": width, "height": 800})
        widest = page.evaluate("document.documentElement.scrollWidth")
        require(widest <= width, f"{report.name} is {widest} pixels wide on a screen of {width}")
    page.close()


def main() -> None:
    binary, folder = sys.argv[1], Path(sys.argv[2]).resolve()
    logs = {"none": [], "one": [request("host0.example", 0)], "week": list(week())}
    for name, lines in logs.items():
        (folder / name).write_text("".join(json.dumps(line) + "\n" for line in lines))
    cases = [
        ("none", [], "No request was logged"),
        ("one", [], "There is no gap to draw"),
        ("week", [], "1 breach on 1 host"),
        ("week", ["--host", "host0.example"], "You can reach us at me@example.org"),
    ]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        for number, (log, flags, says) in enumerate(cases):
            report = folder / f"{number}-{log}.html"
            subprocess.run([binary, "report", folder / log, *flags, "--output", report], check=True)
            check(browser, report, says)
        browser.close()


if __name__ == "__main__":
    main()
