"""Keeping a forked child from holding its parent's state.

A child inherits every open file. With the folder's locks it would keep the state in use after its parent has closed it
or died, and with the socket it would leave `frontier status` waiting for an answer.
"""

from __future__ import annotations

import os
import socket
import stat
from contextlib import suppress
from pathlib import Path

from ._options import State

LOCKED_FILES = ("FORMAT", "index/db")

_folders: set[Path] = set()


def guard(state: State) -> None:
    """For a state that this process has opened."""
    if state is not None and Path(state).is_dir():
        _folders.add(Path(state).absolute())


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


def _is_control_socket(descriptor: int) -> bool:
    with socket.socket(fileno=os.dup(descriptor)) as copy:
        name = copy.getsockname() if copy.family == socket.AF_UNIX else None
    # The socket of a folder with a long path is bound by way of /proc.
    return (
        isinstance(name, str)
        and name.endswith("/socket")
        and ("/control/" in name or name.startswith("/proc/self/"))
    )


def _let_go() -> None:
    if not _folders:
        return
    files = (folder / name for folder in _folders for name in LOCKED_FILES)
    locked = {_identity(file.stat()) for file in files if file.exists()}
    with Path(os.devnull).open("rb") as nothing:
        for descriptor in [int(entry.name) for entry in Path("/dev/fd").iterdir()]:
            # That of the listing itself is closed by now.
            with suppress(OSError):
                status = os.fstat(descriptor)
                if _identity(status) in locked or (
                    stat.S_ISSOCK(status.st_mode) and _is_control_socket(descriptor)
                ):
                    # The number stays taken, since the child's copy of the frontier may still close it.
                    os.dup2(nothing.fileno(), descriptor, inheritable=False)
    _folders.clear()


os.register_at_fork(after_in_child=_let_go)
