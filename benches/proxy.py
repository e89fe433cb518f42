"""Times `frontier proxy` beside mitmproxy over HTTPS, and measures its memory. It needs nginx, curl and mitmdump."""

from __future__ import annotations

import base64
import http.client
import os
import resource
import ssl
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from local import FRONTIER, HOSTS, free_port, listening, measure, nginx, peak_mib

WAITING = 10_000


@dataclass
class Route:
    """The way to the site: directly, or by a proxy on this port."""

    site_port: int
    root: Path
    port: int | None = None
    login: str = "any:one"

    def __post_init__(self) -> None:
        self.context = ssl.create_default_context(cafile=self.root)

    def connect(self) -> http.client.HTTPSConnection:
        connection = http.client.HTTPSConnection(HOSTS[0], self.port or self.site_port, context=self.context)
        if self.port:
            login = {"Proxy-Authorization": f"Basic {base64.b64encode(self.login.encode()).decode()}"}
            connection.set_tunnel(HOSTS[0], self.site_port, login)
        return connection

    def curl(self) -> list[str]:
        proxy = f"http://{self.login}@127.0.0.1:{self.port}" if self.port else ""
        return [
            "curl",
            "--no-progress-meter",
            "--fail",
            "--http1.1",
            "--cacert",
            str(self.root),
            "--proxy",
            proxy,
        ]


def requests_a_second(route: Route, each: int) -> float:
    """One client for each host, each on a connection that it keeps."""
    began = time.monotonic()
    commands = [[*route.curl(), f"https://{host}:{route.site_port}/page.html?[1-{each}]"] for host in HOSTS]
    clients = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for command in commands]
    if any(client.wait() for client in clients):
        raise RuntimeError("curl failed")
    return each * len(HOSTS) / (time.monotonic() - began)


def median_milliseconds(route: Route) -> float:
    connection, times = route.connect(), []
    for _ in range(1000):
        began = time.perf_counter()
        connection.request("GET", "/page.html")
        connection.getresponse().read()
        times.append(time.perf_counter() - began)
    return 1000 * statistics.median(times)


@contextmanager
def frontier(state: Path, site_port: int, *flags: str) -> Iterator[tuple[Route, subprocess.Popen[bytes]]]:
    port = free_port()
    with listening(
        [FRONTIER, "proxy", f"--state={state}", f"--listen={port}", "--allow-private", *flags], port
    ) as process:
        login = "frontier:" + (state / "proxy/password").read_text()
        yield Route(site_port, state / "proxy/root.pem", port, login), process


def compare(folder: Path, site_port: int) -> None:
    port = free_port()
    trust = f"ssl_verify_upstream_trusted_ca={folder}/root.pem"
    mitmdump = [
        "mitmdump",
        "-q",
        "--listen-host=127.0.0.1",
        f"-p{port}",
        f"--set={trust}",
        f"--set=confdir={folder}",
    ]
    with frontier(folder / "state", site_port, "--delay=0") as (ours, _), listening(mitmdump, port):
        theirs = Route(site_port, folder / "mitmproxy-ca-cert.pem", port)
        routes = [
            ("direct", Route(site_port, folder / "root.pem"), 3000),
            ("frontier", ours, 3000),
            ("mitmproxy", theirs, 200),
        ]
        for name, route, each in 2 * routes:
            rate, median = requests_a_second(route, each), median_milliseconds(route)
            print(f"{name}: {rate:.0f} requests a second, median {median:.2f} ms")


def measure_memory(folder: Path, site_port: int) -> None:
    with frontier(folder / "large", site_port, "--delay=0") as (route, process):
        measure([*route.curl(), f"https://{HOSTS[0]}:{site_port}/large.bin"])
        print(f"a body of 2 GB: {peak_mib(process):.0f} MiB")
    with (
        frontier(folder / "slow", site_port, "--delay=10m", "--max-wait=forever") as (route, process),
        ExitStack() as clients,
    ):
        for _ in range(WAITING):
            connection = route.connect()
            clients.callback(connection.close)
            connection.request("GET", "/page.html")
        time.sleep(1)
        print(f"{WAITING} waiting requests: {peak_mib(process):.0f} MiB")


def main() -> None:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with tempfile.TemporaryDirectory() as name, nginx(folder := Path(name), tls=True) as port:
        (folder / "site").mkdir()
        (folder / "site/page.html").write_text("<p>A page." * 200)
        with (folder / "site/large.bin").open("wb") as file:
            file.truncate(2 * 10**9)
        os.environ["SSL_CERT_FILE"] = f"{folder}/root.pem"
        compare(folder, port)
        measure_memory(folder, port)


if __name__ == "__main__":
    main()
