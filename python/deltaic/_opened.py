"""Notices which files Python code opens for reading."""

import functools
import os
import stat
import sys
import time
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

from deltaic._libraries import is_installed

#: What describes the machine, and is no input.
_SYSTEM = ("/proc/", "/sys/", "/usr/share/zoneinfo/", "/dev/null")
#: These open files for their own needs: to import a library, to show a traceback's lines, and to fetch a listed file.
_PLUMBING = {"importlib._bootstrap", "_frozen_importlib", "linecache", "deltaic._file", "fsspec.asyn"}
_watching: list["OpenedFiles"] = []


class Stamp(NamedTuple):
    """Changes when the file does."""

    is_file: bool
    size: int
    changed: int


def stamp(path: str) -> Stamp | None:
    """None for a file that is missing."""
    try:
        status = Path(path).stat()
    except (OSError, ValueError):
        return None
    return Stamp(stat.S_ISREG(status.st_mode), status.st_size, status.st_ctime_ns)


def _is_plumbing(frame: FrameType | None) -> bool:
    while frame is not None:
        if frame.f_globals.get("__name__") in _PLUMBING:
            return True
        frame = frame.f_back
    return False


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or isinstance(arguments[0], int) or not (watching := _watching.copy()):
        return
    path, flags, expected = os.fsdecode(arguments[0]), arguments[2], watching[-1].expected
    if path in expected or _is_plumbing(sys._getframe()):
        return
    path = os.path.abspath(path)  # noqa: PTH100
    if flags & (os.O_TRUNC | os.O_EXCL):
        expected.add(path)
    elif flags & os.O_WRONLY:
        watching[-1].added_to.add(path)
    elif not (path in expected or is_installed(path) or path.startswith(_SYSTEM)):
        for each in watching:
            each.read.setdefault(path, stamp(path))


@functools.cache
def _listen() -> None:
    sys.addaudithook(_on_event)


class OpenedFiles:
    """Inside a `with` block, collects the files that any thread tries to read, unless it has written them."""

    def __init__(self, expected: set[str] | None = None) -> None:
        self.expected = expected or set()
        self.added_to: set[str] = set()
        #: By absolute path, each as it was when it was first opened.
        self.read: dict[str, Stamp | None] = {}
        self._start = time.time_ns()

    def __enter__(self) -> "OpenedFiles":
        _listen()
        _watching.append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _watching.remove(self)

    def assume_read(self, paths: set[str]) -> None:
        """Adds those that were not written."""
        for path in paths - self.expected - self.added_to:
            self.read.setdefault(path, stamp(path))

    def inputs(self) -> set[str]:
        """Without folders, and without what has been made meanwhile, as by a program that the code has started."""
        return {path for path, was in self.read.items() if was is None or (was.is_file and was.changed < self._start)}
