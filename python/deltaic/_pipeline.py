"""Steps, and what `deltaic run pipeline.py` does with them."""

from __future__ import annotations

import os
import runpy
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar, overload

from deltaic import _core
from deltaic._arguments import Rows
from deltaic._fingerprint import Walk, code_objects, digest, is_installed
from deltaic._result import Delta
from deltaic._store import Store
from deltaic._tables import Tables

_Function = TypeVar("_Function", bound=Callable[["Run"], object])

#: Readers such as `polars.read_csv` open files in native code, where only their names give them away.
_READER_PREFIXES = ("read_", "scan_")
_NOT_FILE_READERS = {"read_table", "read_delta", "read_all"}


class Run(Tables):
    """What a step works with. All that it writes commits together, with its cursors, or not at all."""

    def __init__(self, store: Store, native: _core.Step, stand_ins: set[str]) -> None:
        super().__init__(store._native, store._turn)
        self._step = native
        self._stand_ins = stand_ins
        self._skipped = False

    def read_delta(self, name: str, since: int | None = None) -> Delta:
        """What changed in a table since this step last ran. On its first run, that is every row."""
        if since is not None:
            return super().read_delta(name, since)
        with self._turn:
            return Delta(self._step.read_delta(self._native, name))

    def skip(self) -> None:
        """Reports this step as unchanged."""
        self._skipped = True

    def _write(self, write: Callable[..., bool], name: str, rows: Rows, *options: object) -> bool:
        return name.lower() in self._stand_ins or super()._write(write, name, rows, *options)


@dataclass
class _Step:
    function: Callable[[Run], object]
    always: bool


_declared: list[_Step] = []


@overload
def step(function: _Function, /) -> _Function: ...
@overload
def step(*, always: bool = False) -> Callable[[_Function], _Function]: ...
def step(function: Any = None, /, *, always: bool = False) -> Any:
    """Marks a function of one `Run` as a step. `deltaic run` runs a file's steps in the order written.

    A step whose code and input tables are unchanged is skipped. One that reads files or no table always runs,
    as does one with `always=True`.
    """

    def declare(declared: _Function) -> _Function:
        _declared.append(_Step(declared, always))
        return declared

    return declare if function is None else declare(function)


class _OpenedFiles:
    """Notices when Python code opens a data file to read it."""

    def __init__(self) -> None:
        self.any = False
        sys.addaudithook(self._on_event)

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(arguments[0], int) and not arguments[2] & os.O_WRONLY:
            path = os.fsdecode(arguments[0])
            is_system = is_installed(path) or path.startswith(("/dev/", "/etc/", "/proc/", "/sys/", "/usr/"))
            self.any = self.any or not (is_system or path.endswith((".py", ".pyc")))


def _identify(declared: _Step) -> tuple[str, bool]:
    """The step's fingerprint, and whether it must always run."""
    walk = Walk()
    description = walk.describe(declared.function)
    used = {name for function in walk.functions for code in code_objects(function.__code__) for name in code.co_names}
    reads_files = any(name.startswith(_READER_PREFIXES) for name in used - _NOT_FILE_READERS)
    return digest(description), declared.always or reads_files


def _load(file: Path) -> dict[str, _Step]:
    sys.path[0] = str(file.resolve().parent)
    sys.argv = [str(file)]
    runpy.run_path(str(file), run_name="pipeline")
    steps: dict[str, _Step] = {}
    for declared in _declared:
        if steps.setdefault(declared.function.__name__, declared) is not declared:
            raise _core.InputError(f"{file} has two steps named {declared.function.__name__}; rename one")
    if not steps:
        raise _core.InputError(f"{file} has no step; put @step above a function")
    return steps


def _run_steps(store: Store, file: Path, stand_ins: set[str]) -> None:
    steps = _load(file)
    # Before any step runs, and perhaps changes a global that another's fingerprint covers.
    identities = {name: _identify(declared) for name, declared in steps.items()}
    opened = _OpenedFiles()
    for name, declared in steps.items():
        with store._turn:
            native = _core.Step(store._native, file.stem, name, *identities[name])
        try:
            run = Run(store, native, stand_ins)
            opened.any = False
            if native.is_needed():
                declared.function(run)
            print(native.commit(store._native, opened.any, run._skipped), flush=True)
        except BaseException:
            native.roll_back()
            print(f"deltaic: error: step {name} failed, and nothing that it wrote was kept", file=sys.stderr)
            raise


def _follow(store: Store) -> None:
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    store.follow(stop)


def main(file: str, folder: str, mode: str, *stand_ins: str) -> int:
    """The arguments come from the native command: `mode` is `once` or `follow`, and each stand-in is `NAME=FILE`."""
    files = dict(stand_in.split("=", 1) for stand_in in stand_ins)
    try:
        with Store(None if files else folder) as store:
            for name, sample in files.items():
                _core.load_stand_in(store._native, name, sample)
            _run_steps(store, Path(file), {name.lower() for name in files})
            if mode == "follow":
                _follow(store)
                return 0
            for line in _core.finish_pipeline(store._native, bool(files)):
                print(line)
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        # Only the frames of the user's own code say where to look.
        report = traceback.TracebackException.from_exception(error)
        report.stack[:] = [frame for frame in report.stack if not is_installed(frame.filename)]
        print("".join(report.format()), end="", file=sys.stderr)
        return 1
    return 0
