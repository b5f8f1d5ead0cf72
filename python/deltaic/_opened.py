"""Notices which files Python code opens for reading or asks about, and which folders it lists."""

import functools
import os
import stat
import sys
import time
from contextvars import ContextVar
from types import FrameType
from typing import Any, NamedTuple
from urllib.parse import unquote, urlparse

from deltaic._libraries import is_installed

#: What describes the machine, and is no input.
_SYSTEM = ("/proc/", "/sys/", "/usr/share/zoneinfo/", "/dev/null")
#: These open files for their own needs: to import a library, to show a traceback's lines, and to fetch a listed file.
_PLUMBING = {"importlib._bootstrap", "_frozen_importlib", "linecache", "deltaic._file", "fsspec.asyn"}
_PLUMBING |= {"importlib.metadata"}
_watching: list["OpenedFiles"] = []
#: The one that the present asyncio task has opened, if any.
_of_task: ContextVar["OpenedFiles | None"] = ContextVar("deltaic_opened_files", default=None)
_stat = os.stat


class Stamp(NamedTuple):
    """Changes when the file does."""

    is_file: bool
    size: int
    changed: int


def stamp(path: str) -> Stamp | None:
    """None for a file that is missing."""
    try:
        status = _stat(path)
    except (OSError, ValueError):
        return None
    return Stamp(stat.S_ISREG(status.st_mode), status.st_size, status.st_ctime_ns)


def _is_plumbing(frame: FrameType | None) -> bool:
    while frame is not None:
        if frame.f_globals.get("__name__") in _PLUMBING:
            return True
        frame = frame.f_back
    return False


def _listeners() -> list["OpenedFiles"]:
    """What one task opens is nothing to the others."""
    own = _of_task.get()
    return [each for each in _watching.copy() if own in (None, each) or not each.is_for_task]


def _note_look(place: Any, *, is_listing: bool = False) -> None:
    if isinstance(place, int) or not (watching := _listeners()):
        return
    path = os.path.abspath(os.fsdecode(place))  # noqa: PTH100
    if is_installed(f"{path}/") or path.startswith(_SYSTEM) or _is_plumbing(sys._getframe()):
        return
    was = stamp(path)
    if is_listing or was is None or was.is_file:
        for each in watching:
            each.looked_at.setdefault(path, was)


def _heard_stat(path: Any, **options: Any) -> os.stat_result:
    if options.get("dir_fd") is None:
        _note_look(path)
    return _stat(path, **options)


def _hear_stat(function: Any) -> None:
    """`os.stat` raises no audit event, so a wrapper stands in for it. Python 3.10's `pathlib` has its own copy."""
    os.stat = function
    if accessor := getattr(sys.modules.get("pathlib"), "_normal_accessor", None):
        accessor.stat = function


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event in ("os.listdir", "os.scandir"):
        _note_look(arguments[0] or ".", is_listing=True)
    elif event == "os.mkdir" and (watching := _listeners()[-1:]):
        watching[0].expected.add(os.path.abspath(os.fsdecode(arguments[0])))  # noqa: PTH100
    elif event == "sqlite3.connect" and _watching:
        name = os.fsdecode(arguments[0])
        name = unquote(urlparse(name).path) if name.startswith("file:") else name
        _note_look(name)
        _note_look(f"{name}-wal")
    if event != "open" or isinstance(arguments[0], int) or not (watching := _listeners()):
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
    for able in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
        able.add(_heard_stat)


class OpenedFiles:
    """Inside a `with` block, collects the files that any thread tries to read, unless it has written them."""

    def __init__(self, expected: set[str] | None = None, hears_tests: bool = False, is_for_task: bool = False) -> None:
        self.is_for_task = is_for_task
        self._hears_tests = hears_tests
        self.expected = expected or set()
        self.added_to: set[str] = set()
        #: By absolute path, each as it was when it was first opened.
        self.read: dict[str, Stamp | None] = {}
        #: The same for folders that were listed, databases, and with `hears_tests` what `exists()` and the like saw.
        self.looked_at: dict[str, Stamp | None] = {}
        self._start = time.time_ns()

    def __enter__(self) -> "OpenedFiles":
        _listen()
        _watching.append(self)
        if self.is_for_task:
            _of_task.set(self)
        if self._hears_tests and os.stat is _stat:
            _hear_stat(_heard_stat)
        return self

    def __exit__(self, *exception: object) -> None:
        _watching.remove(self)
        if not _watching and os.stat is _heard_stat:
            _hear_stat(_stat)

    def assume_read(self, paths: set[str]) -> None:
        """Adds those that were not written."""
        for path in paths - self.expected - self.added_to:
            self.read.setdefault(path, stamp(path))

    def take_looked_at(self) -> set[str]:
        """Those are then no longer among its inputs."""
        taken, self.looked_at = set(self.looked_at), {}
        return taken

    def inputs(self) -> set[str]:
        """Without what has been made meanwhile, as by a program that the code has started."""
        seen = {path: was for path, was in self.read.items() if was is None or was.is_file}
        seen |= {path: self.looked_at[path] for path in self.looked_at.keys() - self.expected - self.added_to}
        return {path for path, was in seen.items() if was is None or was.changed < self._start}
