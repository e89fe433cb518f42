"""A spider's state outlasts it, and can be shared."""

from __future__ import annotations

import json
import signal
from pathlib import Path

from conftest import Command, MakeSite
from polite_frontier import Frontier, Request
from spider_runs import SpiderRuns
from web import Answer, links, rules, wait_until

PAGES = [f"/{number}" for number in range(20)]


def test_a_page_whose_item_was_in_a_pipeline_at_the_kill_comes_again(
    site: MakeSite, spiders: SpiderRuns, tmp_path: Path
) -> None:
    web = site({"/": links("/a", "/stuck"), "/stuck": links("/b"), "/b": links("/c")})
    first = spiders.start(
        "Links", web.url + "/", JOBDIR=tmp_path / "job", ITEM_PIPELINES={"spiders.StuckPipeline": 1}
    )
    # By then the frontier has long since saved the end of the request for /stuck.
    wait_until(lambda: "/c" in web.pages)
    first.kill()
    second = spiders.run("Links", web.url + "/", JOBDIR=tmp_path / "job")
    assert "/stuck" not in first.values("page")
    assert set(first.values("page") + second.values("page")) == {"/", "/a", "/stuck", "/b", "/c"}
    assert (web.pages.count("/"), web.pages.count("/stuck")) == (1, 2)


def test_kills_at_any_moment_lose_no_item(site: MakeSite, spiders: SpiderRuns, tmp_path: Path) -> None:
    tree = {f"/{number}": links(f"/{2 * number}", f"/{2 * number + 1}") for number in range(1, 64)}
    web, pages = site(tree), set()
    for visits in (10, 35, 60, 90):
        run = spiders.start("Links", web.url + "/1", JOBDIR=tmp_path / "job")
        wait_until(lambda: len(web.pages) >= visits or run.process.poll() is not None)  # noqa: B023
        run.kill()
        pages.update(run.values("page"))
    pages.update(spiders.run("Links", web.url + "/1", JOBDIR=tmp_path / "job").values("page"))
    assert pages == {f"/{number}" for number in range(1, 128)}


def test_a_stop_by_ctrl_c_repeats_nothing(site: MakeSite, spiders: SpiderRuns, tmp_path: Path) -> None:
    web = site({"/": links(*PAGES), **{path: Answer(takes=0.1) for path in PAGES}})
    first = spiders.start("Links", web.url + "/", JOBDIR=tmp_path / "job")
    wait_until(lambda: len(web.pages) >= 5)
    first.process.send_signal(signal.SIGINT)
    assert first.finish().stats["polite_frontier/queued"] > 0
    second = spiders.run("Links", web.url + "/", JOBDIR=tmp_path / "job")
    assert sorted(first.values("page") + second.values("page")) == sorted(web.pages) == sorted(["/", *PAGES])


def test_a_request_that_cannot_be_stored_is_made_again_from_its_page(
    site: MakeSite, spiders: SpiderRuns, tmp_path: Path
) -> None:
    kept = [f"/memory/{number}" for number in range(4)]
    web = site({"/robots.txt": rules("Crawl-delay: 0.3"), "/": links("/list"), "/list": links(*kept)})
    first = spiders.start("Lambdas", web.url + "/", JOBDIR=tmp_path / "job")
    wait_until(lambda: kept[1] in web.pages)
    first.kill()
    second = spiders.run("Lambdas", web.url + "/", JOBDIR=tmp_path / "job")
    assert "is kept in memory, since its callback or errback is not a method of the spider" in first.log
    assert second.values("page") == ["/list", *kept]
    assert web.pages.count("/") == 1


def test_the_requests_of_scrapys_own_spiders_are_all_stored(
    site: MakeSite, spiders: SpiderRuns, tmp_path: Path
) -> None:
    web = site({"/": links("/a")})
    web.routes["/map.xml"] = Answer(f"<urlset><url><loc>{web.url}/b</loc></url></urlset>")
    ruled = spiders.run("Ruled", web.url + "/", JOBDIR=tmp_path / "ruled")
    mapped = spiders.run("Mapped", web.url + "/map.xml", JOBDIR=tmp_path / "mapped")
    assert (ruled.items, mapped.items) == ([{"page": "/a", "text": "link"}], [{"page": "/b"}])
    assert "polite_frontier/kept_in_memory" not in {**ruled.stats, **mapped.stats}


def test_a_record_that_names_other_code_is_refused_aloud(
    site: MakeSite, spiders: SpiderRuns, tmp_path: Path
) -> None:
    web = site({})
    records: list[dict[str, object]] = [
        {"request": {"class": "subprocess:Popen"}},
        {"request": {"meta": {"dataclass": ["this:s", {"dict": []}]}}},
        {"request": {"callback": "crawler"}},
        {"request": {}, "url": f"file://{tmp_path}/missing"},
        {"request": {}, "priority": "high"},
    ]
    with Frontier("testbot", tmp_path / "job") as frontier:
        for number, record in enumerate(records):
            url = f"{web.url}/{number}"
            frontier.add(
                Request(url, data=b"scrapy 1 " + json.dumps({"url": url, "id": number, **record}).encode())
            )
    run = spiders.run("Links", web.url + "/", JOBDIR=tmp_path / "job")
    assert (web.pages, run.stats["polite_frontier/unreadable"]) == (["/"], len(records))
    assert "Beautiful is better" not in run.log


def test_a_job_of_scrapys_own_scheduler_is_not_taken_over(
    site: MakeSite, spiders: SpiderRuns, tmp_path: Path
) -> None:
    web = site({"/": links(*PAGES)})
    job = {"JOBDIR": tmp_path / "job", "CONCURRENT_REQUESTS": 1}
    spiders.run("Links", web.url + "/", ADDONS=None, CLOSESPIDER_PAGECOUNT=2, **job)
    refused = spiders.start("Links", web.url + "/", **job)
    refused.process.wait(timeout=60)
    assert "holds requests that Scrapy's own scheduler queued" in refused.log

    spiders.run("Links", web.url + "/", ADDONS=None, **job)
    assert spiders.run("Links", web.url + "/", **job).items == []


def test_the_command_steers_a_running_spider(
    site: MakeSite, spiders: SpiderRuns, command: Command, tmp_path: Path
) -> None:
    web, state = site({"/robots.txt": rules("Disallow: /shut"), "/": links("/shut")}), tmp_path / "job"
    run = spiders.start(
        "Links", web.url + "/", POLITE_FRONTIER_STATE=state, POLITE_FRONTIER_MAX_WAIT="forever"
    )
    wait_until(lambda: "Forbidden by robots.txt" in run.log)
    assert "line 2 of robots.txt" in command("explain", "--state", state, web.url + "/shut").stdout
    assert command("add", "--state", state, text=web.url + "/added\n").stdout.startswith("1 new")
    wait_until(lambda: "/added" in run.values("page"))


def test_two_processes_on_one_database_keep_every_gap(
    site: MakeSite, spiders: SpiderRuns, database: str
) -> None:
    sites = [site({"/robots.txt": rules("Crawl-delay: 0.3")}) for _ in range(16)]
    for web, neighbour in zip(sites, sites[1:] + sites[:1], strict=True):
        web.routes["/"] = links(*PAGES, neighbour.url + "/")
    runs = [
        spiders.start("Links", *(web.url + "/" for web in sites), POLITE_FRONTIER_STATE=database)
        for _ in range(2)
    ]
    fetched = [set(run.finish().values("url")) for run in runs]
    assert all(fetched)
    assert fetched[0] | fetched[1] == {web.url + path for web in sites for path in ["/", *PAGES]}
    assert min(gap for web in sites for gap in web.gaps()) >= 0.3
    # A page that is in a slow callback while its host moves may come twice.
    assert sum(len(web.pages) for web in sites) <= len(sites) * (len(PAGES) + 2)


def test_on_a_database_media_are_paced_whoever_owns_their_hosts(
    site: MakeSite, spiders: SpiderRuns, database: str, command: Command
) -> None:
    def shares() -> list[int]:
        status = command("status", "--json", "--state", database).stdout
        return [node["partitions"] for node in json.loads(status or "{}").get("nodes", [])]

    stores = [site({"/robots.txt": rules("Crawl-delay: 0.2"), "/a.png": Answer("png")}) for _ in range(20)]
    web = site({"/": Answer("".join(f'<img src="{store.url}/a.png">' for store in stores))})
    settings = {
        "POLITE_FRONTIER_STATE": database,
        "POLITE_FRONTIER_MAX_WAIT": "forever",
        "ITEM_PIPELINES": {"scrapy.pipelines.files.FilesPipeline": 1},
        "FILES_STORE": "files",
    }
    runs = [spiders.start("Files", **settings) for _ in range(2)]
    wait_until(lambda: shares() == [512, 512])
    command("add", "--state", database, text=web.url + "/\n")
    wait_until(lambda: any(run.files for run in runs))

    [run] = [run for run in runs if run.files]
    assert run.files == [len(stores)]
    assert min(gap for store in stores for gap in store.gaps()) >= 0.2
