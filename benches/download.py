"""Times `--files` beside curl, on a file of 5 GB over HTTPS. It needs nginx."""

from __future__ import annotations

import os
import shutil
import tempfile
from pathlib import Path

from local import FRONTIER, measure, nginx

SIZE = 5 * 10**9


def main() -> None:
    with tempfile.TemporaryDirectory() as name, nginx(folder := Path(name), tls=True) as port:
        (folder / "site").mkdir()
        with (folder / "site/large.bin").open("wb") as file:
            file.truncate(SIZE)
        os.environ["SSL_CERT_FILE"] = f"{folder}/root.pem"
        url, out = f"https://127.0.0.1:{port}/large.bin", folder / "out"
        curl = f"curl --silent --fail --cacert {folder}/root.pem --output {out}/file {url}"
        commands = {
            "frontier": [FRONTIER, "crawl", "--delay=0", f"--state={out}/state", f"--files={out}/files", url],
            "curl": curl.split(),
            "curl, and a sync": ["sh", "-c", f"{curl} && sync {out}/file"],
        }
        for tool, command in 2 * [*commands.items()]:
            out.mkdir()
            used = measure(command)
            print(f"{tool}: {SIZE / used.seconds / 1e6:.0f} MB/s, {used.peak_mib:.0f} MiB")
            shutil.rmtree(out)


if __name__ == "__main__":
    main()
