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
from deltaic._chain import Chain
from deltaic._fingerprint import Identity, cannot_be_compared
from deltaic._libraries import is_installed
from deltaic._opened import OpenedFiles
from deltaic._readers import identify_step
from deltaic._result import Delta
from deltaic._store import Store
from deltaic._tables import Tables

_Function = TypeVar("_Function", bound=Callable[["Run"], object])


class Run(Tables):
    """What a step works with. All that it writes commits together, with its cursors, or not at all."""

    def __init__(self, store: Store, native: _core.Step, stand_ins: set[str]) -> None:
        super().__init__(store._native, store._turn)
        self._step = native
        self._stand_ins = stand_ins
        self._skipped = False
        self._has_other_inputs = False

    def read_delta(self, name: str, since: int | None = None) -> Delta:
        """What changed in a table since this step last ran. On its first run, that is every row."""
        if since is not None:
            return super().read_delta(name, since)
        with self._turn:
            return Delta(self._step.read_delta(self._native, name))

    def read_storage(self, uri: str | os.PathLike[str], **options: Any) -> Chain:
        """Starts a chain over files. A step that does so always runs, and the chain finds what has changed."""
        self._has_other_inputs = True
        return super().read_storage(uri, **options)

    def read_dataset(self, name: str, version: int | None = None, **options: Any) -> Chain:
        """Starts a chain over a table. With `delta_retry`, the step always runs."""
        self._has_other_inputs |= bool(options.get("delta_retry"))
        return super().read_dataset(name, version, **options)

    def skip(self) -> None:
        """Reports this step as unchanged."""
        self._skipped = True

    def _write(self, write: Callable[..., bool], name: str, rows: Rows, *options: object) -> bool:
        return name.lower() in self._stand_ins or super()._write(write, name, rows, *options)


@dataclass
class _Step:
    function: Callable[[Run], object]
    always: bool
    version: object

    def identify(self) -> Identity:
        return identify_step(self.function) if self.version is None else Identity(f"version {self.version}", [])


_declared: list[_Step] = []


@overload
def step(function: _Function, /) -> _Function: ...
@overload
def step(*, always: bool = False, version: object = None) -> Callable[[_Function], _Function]: ...
def step(function: Any = None, /, *, always: bool = False, version: object = None) -> Any:
    """Marks a function of one `Run` as a step. `deltaic run` runs a file's steps in the order written.

    A step is skipped if it reads only tables, and those, its code and the values that it uses are unchanged.
    `version` takes the place of the code and the values, and vouches for what the step's libraries read.
    With `always=True` it is never skipped.
    """

    def declare(declared: _Function) -> _Function:
        _declared.append(_Step(declared, always, version))
        return declared

    return declare if function is None else declare(function)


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
    # Those of the steps that are still to come.
    identities = {name: declared.identify() for name, declared in steps.items()}
    for name, declared in steps.items():
        code, unknown = identities.pop(name)
        with store._turn:
            native = _core.Step(store._native, file.stem, name, code, declared.always or bool(unknown))
        try:
            run = Run(store, native, stand_ins)
            reason = f"{cannot_be_compared(unknown)}; pin it with @step(version=...)" if unknown else ""
            if native.is_needed():
                with OpenedFiles() as opened:
                    declared.function(run)
                before, identities = identities, {later: steps[later].identify() for later in identities}
                if opened.read and not run._has_other_inputs:
                    reason = f"it reads {os.path.relpath(next(iter(opened.read)))}"
                # Were this step skipped, a later one would not find what it has left in a variable.
                elif helped := [later for later in identities if identities[later] != before[later]]:
                    reason = f"it changes a value that {helped[0]} uses"
            line = native.commit(store._native, bool(reason) or run._has_other_inputs, run._skipped)
            print(f"{line}  always runs: {reason}" if reason and not declared.always else line, flush=True)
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
