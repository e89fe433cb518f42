"""What the benchmarks of the command share: servers on loopback, and what a process has used."""

from __future__ import annotations

import os
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

FRONTIER = os.environ.get("FRONTIER", str(Path(__file__).parents[1] / "target/release/frontier"))
HOSTS = [f"127.0.0.{number}" for number in range(1, 17)]
Command = Sequence[str | Path]


@dataclass
class Used:
    seconds: float
    cpu_seconds: float
    peak_mib: float


def measure(command: Command) -> Used:
    began = time.monotonic()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise RuntimeError(f"{command[0]} failed")
    return Used(time.monotonic() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def peak_mib(process: subprocess.Popen[bytes]) -> float:
    return int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def listening(command: Command, port: int) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(command) as process:
        try:
            while process.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.05)
            yield process
        finally:
            process.terminate()


def make_certificate(folder: Path) -> None:
    """Writes `root.pem`, and a `site.pem` and `site.key` that it has signed for all the hosts."""
    request = [
        "openssl",
        "req",
        "-x509",
        "-nodes",
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:prime256v1",
    ]
    root = ["-subj", "/CN=root", "-keyout", "root.key", "-out", "root.pem"]
    site = [
        "-subj",
        "/CN=site",
        "-keyout",
        "site.key",
        "-out",
        "site.pem",
        "-CA",
        "root.pem",
        "-CAkey",
        "root.key",
    ]
    names = "subjectAltName=" + ",".join(f"IP:{host}" for host in HOSTS)
    for arguments in (root, [*site, "-addext", names, "-addext", "basicConstraints=CA:FALSE"]):
        subprocess.run([*request, *arguments], cwd=folder, check=True, capture_output=True)


@contextmanager
def nginx(folder: Path, *, tls: bool) -> Iterator[int]:
    """Serves the files in `folder/site` on all the hosts, and gives the port."""
    port, keys = free_port(), ""
    if tls:
        make_certificate(folder)
        keys = f"ssl_certificate {folder}/site.pem; ssl_certificate_key {folder}/site.key;"
    addresses = "".join(f"listen {host}:{port}{' ssl' * tls};" for host in HOSTS)
    (folder / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid {folder}/pid; events {{}}
        http {{
            access_log off; sendfile on; keepalive_requests 1000000; types {{ text/html html; }} charset utf-8;
            default_type application/octet-stream; server {{ {addresses} {keys} root {folder}/site; }}
        }}""")
    with listening(["nginx", "-e", folder / "errors", "-c", folder / "nginx.conf"], port):
        yield port
