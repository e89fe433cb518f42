"""Ordinary spiders, which know nothing of the add-on. Usage: spiders.py CLASS SETTINGS_AS_JSON SEED..."""

from __future__ import annotations

import asyncio
import json
import sys
from collections.abc import AsyncIterator
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import scrapy.downloadermiddlewares.cookies
from scrapy import Field, Item, Request, Spider, signals
from scrapy.crawler import AsyncCrawlerProcess, Crawler, CrawlerProcess
from scrapy.dupefilters import RFPDupeFilter
from scrapy.exceptions import DontCloseSpider
from scrapy.http import JsonRequest, Response
from scrapy.linkextractors import LinkExtractor
from scrapy.spiders import CrawlSpider, Rule, SitemapSpider
from tldextract import TLDExtract


def path_of(url: str) -> str:
    return url.removeprefix(f"http://{urlsplit(url).netloc}")


class Links(Spider):
    """Follows every link. Each page and each failure is an item."""

    name = "links"

    async def start(self) -> AsyncIterator[Any]:
        for url in self.start_urls:
            yield self.request(url)

    def request(self, url: str, **arguments: Any) -> Request:
        return Request(url, errback=self.failed, **arguments)

    def parse(self, response: Response, **kwargs: Any) -> Any:
        yield {
            "page": path_of(response.url),
            "url": response.url,
            "retries": response.meta.get("retry_times", 0),
        }
        for href in response.css("a::attr(href)").getall():
            yield self.request(response.urljoin(href))

    def failed(self, failure: Any) -> Any:
        yield {"failed": [path_of(failure.request.url), failure.type.__name__]}


class Plain(Spider):
    """As the tutorial writes it: `start_urls`, which are not filtered, and no errback."""

    name = "plain"

    def parse(self, response: Response, **kwargs: Any) -> Any:
        yield {"page": path_of(response.url)}
        yield from response.follow_all(response.css("a::attr(href)").getall())


class Ruled(CrawlSpider):
    name = "ruled"
    rules = (Rule(LinkExtractor(), callback="note"),)

    def note(self, response: Response) -> Any:
        yield {"page": path_of(response.url), "text": response.meta["link_text"]}


class Mapped(SitemapSpider):
    name = "mapped"

    def __init__(self, start_urls: list[str]) -> None:
        super().__init__(sitemap_urls=start_urls)

    def parse(self, response: Response, **kwargs: Any) -> Any:
        yield {"page": path_of(response.url)}


class Product(Item):
    name = Field()


@dataclass(frozen=True)
class Price:
    cents: int


class Parcels(Links):
    """Sends all that can ride on a request."""

    def parse(self, response: Response, **kwargs: Any) -> Any:
        meta = {"when": datetime(2026, 1, 2, tzinfo=timezone.utc), "raw": (b"\xff", {1: {2}})}
        arguments = {"product": Product(name="tea"), "price": Price(250)}
        headers = {"X-Note": "kept"}
        yield Request(
            response.urljoin("/parcel"), self.unpack, meta=meta, cb_kwargs=arguments, headers=headers
        )
        for body in ("a=1", "a=2", "a=1"):
            yield Request(response.urljoin("/form"), self.note, method="POST", body=body)
        yield JsonRequest(response.urljoin("/form"), self.note, data={"a": 3})
        for _ in range(2):
            yield Request(response.urljoin("/twice"), self.note, dont_filter=True)
        for query in ("a=1&b=2", "b=2&a=1"):
            yield Request(response.urljoin(f"/once?{query}"), self.note)
        yield Request(response.urljoin("/cookie"), self.note, cookies={"given": "yes"})
        yield Request("data:,hello", self.note)

    def unpack(self, response: Response, product: Product, price: Price) -> Any:
        parts = [response.meta["when"], response.meta["raw"], product, type(product).__name__, price]
        yield {"parcel": repr(parts)}

    def note(self, response: Response) -> Any:
        assert response.request
        yield {"noted": [type(response.request).__name__, response.url[-5:], response.request.body.decode()]}


class Priorities(Links):
    def parse(self, response: Response, **kwargs: Any) -> Any:
        if response.meta.get("depth", 0) == 0:
            for priority in (0, -1000, 5, 1000, -3, 200):
                yield self.request(response.urljoin(f"/{priority}"), priority=priority)


class NoRetries(Links):
    def request(self, url: str, **arguments: Any) -> Request:
        meta = {
            "/never": {"dont_retry": True},
            "/once": {"max_retry_times": 1},
            "/often": {"max_retry_times": 5},
        }.get(path_of(url))
        return super().request(url, meta=meta)


class Lambdas(Links):
    """Its links cannot be stored."""

    def request(self, url: str, **arguments: Any) -> Request:
        if "/memory" in url:
            return super().request(url, callback=lambda response: self.parse(response))
        return super().request(url)


class Files(Links):
    """Has the files pipeline fetch each image."""

    def parse(self, response: Response, **kwargs: Any) -> Any:
        yield from super().parse(response)
        if sources := response.css("img::attr(src)").getall():
            yield {"file_urls": [response.urljoin(source) for source in sources]}


class Inline(Links):
    async def parse(self, response: Response, **kwargs: Any) -> Any:
        extra = await self.crawler.engine.download_async(Request(response.urljoin("/inline")))
        yield {"inline": extra.text}


class Impatient(Links):
    async def parse(self, response: Response, **kwargs: Any) -> Any:
        download = self.crawler.engine.download_async
        try:
            await asyncio.wait_for(download(Request(response.urljoin("/slow"))), 0.5)
        except asyncio.TimeoutError:
            yield {"inline": (await download(Request(response.urljoin("/inline")))).text}


class Idler(Links):
    """Adds one more request when it is idle."""

    is_done = False

    @classmethod
    def from_crawler(cls, crawler: Crawler, *args: Any, **kwargs: Any) -> Idler:
        spider = super().from_crawler(crawler, *args, **kwargs)
        crawler.signals.connect(spider.idle, signals.spider_idle)
        return spider

    def idle(self) -> None:
        if not self.is_done:
            self.is_done = True
            self.crawler.engine.crawl(self.request(self.start_urls[0] + "late"))
            raise DontCloseSpider


class StuckPipeline:
    """Never lets the item of /stuck out."""

    async def process_item(self, item: dict[str, Any]) -> dict[str, Any]:
        if item.get("page") == "/stuck":
            await asyncio.Event().wait()
        return item


class TokenMiddleware:
    """Fetches a token from the same host before each page."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> TokenMiddleware:
        return cls(crawler)

    async def process_request(self, request: Request) -> None:
        if path_of(request.url) not in ("/token", "/robots.txt"):
            url = f"http://{urlsplit(request.url).netloc}/token"
            request.headers["X-Token"] = (await self._crawler.engine.download_async(Request(url))).text


class Proxied(Links):
    def request(self, url: str, **arguments: Any) -> Request:
        return super().request(url, meta={"proxy": self.settings["OWN_PROXY"]})


class Counting(Links):
    """Goes on for as long as its state remembers the first page."""

    state: dict[str, int]

    def parse(self, response: Response, **kwargs: Any) -> Any:
        number = int(path_of(response.url)[1:])
        if number == 1:
            self.state["last"] = 30
        yield {"page": number}
        if number < self.state.get("last", 0):
            yield self.request(response.urljoin(f"/{number + 1}"))


class Posting(Links):
    def request(self, url: str, **arguments: Any) -> Request:
        return super().request(url, method="POST", body="pay=1")


class OwnFilter(RFPDupeFilter):
    """It remembers each request at once, as one in a database would."""

    def request_seen(self, request: Request) -> bool:
        is_seen = super().request_seen(request)
        assert self.file
        self.file.flush()
        return is_seen


def main(name: str, given: str, *seeds: str) -> None:
    # The cookie jar would download the list of public suffixes.
    vars(scrapy.downloadermiddlewares.cookies)["_split_domain"] = TLDExtract(
        suffix_list_urls=(), cache_dir=None
    )
    settings = {
        "ADDONS": {"polite_frontier.scrapy.Addon": 100},
        "USER_AGENT": "testbot",
        "DOWNLOAD_DELAY": 0,
        "FEEDS": {"items.jsonl": {"format": "jsonlines"}},
        "HTTPPROXY_ENABLED": False,
        "REMOTE_CONTROL_ENABLED": False,
        "TELNETCONSOLE_ENABLED": False,
        **json.loads(given),
    }
    settings = {key: value for key, value in settings.items() if value is not None}
    process = (CrawlerProcess if "TWISTED_REACTOR" in settings else AsyncCrawlerProcess)(settings)
    crawler = process.create_crawler(globals()[name])
    process.crawl(crawler, start_urls=list(seeds))
    process.start()
    Path("stats.json").write_text(json.dumps(crawler.stats.get_stats(), default=str))


if __name__ == "__main__":
    main(*sys.argv[1:])
