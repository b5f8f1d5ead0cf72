"""Steps, and what `deltaic run` does with them."""

from __future__ import annotations

import inspect
import os
import re
import runpy
import signal
import sys
import threading
import traceback
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any, TypeVar, overload

from deltaic import _core
from deltaic._arguments import Rows
from deltaic._chain import Chain
from deltaic._fingerprint import Identity, cannot_be_compared
from deltaic._functions import Declaration
from deltaic._libraries import is_installed
from deltaic._opened import OpenedFiles
from deltaic._readers import identify_step
from deltaic._result import Delta
from deltaic._store import Store
from deltaic._tables import Tables

_Function = TypeVar("_Function", bound=Callable[["Run"], object])
_Callable = TypeVar("_Callable", bound=Callable[..., Any])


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

    def words(self) -> set[str]:
        """Those in its text, and in that of the project's functions and constants that it names."""
        words: set[str] = set()
        seen: set[CodeType] = set()

        def visit(value: object, names: dict[str, object]) -> None:
            if isinstance(value, str):
                words.update(re.findall(r"\w+", value), value.split("."))
            elif isinstance(value, FunctionType) and not is_installed(value.__code__.co_filename):
                visit(value.__code__, value.__globals__)
            elif isinstance(value, CodeType) and value not in seen:
                seen.add(value)
                for part in (*value.co_consts, *map(names.get, value.co_names)):
                    visit(part, names)

        visit(inspect.unwrap(self.function), {})
        return {word for word in words if word.isprintable()}


_declared: list[_Step] = []
_functions: list[Declaration] = []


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


@overload
def function(declared: _Callable, /) -> _Callable: ...
@overload
def function(**options: Any) -> Callable[[_Callable], _Callable]: ...
def function(declared: Any = None, /, **options: Any) -> Any:
    """Lets the SQL of a project call a function of one of its files.

    The options are those of `Store.create_function`, and `name` is by default the function's own.
    """

    def declare(marked: _Callable) -> _Callable:
        _functions.append(Declaration(**{"name": getattr(marked, "__name__", ""), "function": marked, **options}))
        return marked

    return declare if declared is None else declare(declared)


class _Project:
    """What the store asks of Python during a run: see src/python/pipeline.cpp."""

    def __init__(self, store: Store, files: list[Path], stand_ins: set[str]) -> None:
        self._store = store
        self._files = {file.resolve() for file in files}
        self._stand_ins = stand_ins
        self._steps: dict[tuple[str, str], _Step] = {}
        #: Of the steps that are still to come, by file.
        self._identities: dict[Path, dict[str, Identity]] = {}
        #: Of the functions for SQL.
        self._homes: dict[str, Path] = {}
        self._stop = threading.Event()
        self.serving: dict[str, Any] = {}

    def load(self, file: Path) -> list[tuple[str, list[str]]]:
        """The names of a file's steps, each with its words."""
        self._enter(file)
        _declared.clear()
        _functions.clear()
        runpy.run_path(str(file), run_name="pipeline")
        # A file of the project that this one imports has a turn of its own.
        others = self._files - {file.resolve()}
        own = [each for each in _declared if _home_of(each.function) not in others]
        functions = [each for each in _functions if _home_of(each.function) not in others]
        if not own and not functions:
            raise _core.InputError(f"{file} has no step; put @step above a function, or @function for SQL to call it")
        for each in functions:
            if self._homes.setdefault(each.name.lower(), file) != file:
                raise _core.InputError(f"{self._homes[each.name.lower()]} and {file} both have a function {each.name}")
            self._store._add_function(each)
        for declared in own:
            name = declared.function.__name__
            if self._steps.setdefault((file.stem, name), declared) is not declared:
                raise _core.InputError(f"{file.name} has two steps named {name}; rename one")
        self._identities[file] = {declared.function.__name__: declared.identify() for declared in own}
        return [(declared.function.__name__, sorted(declared.words())) for declared in own]

    def run(self, file: Path, name: str) -> _core.StepReport:
        self._enter(file)
        declared, store = self._steps[file.stem, name], self._store
        code, unknown = self._identities[file].pop(name)
        with store._turn:
            native = _core.Step(store._native, file.stem, name, code, declared.always or bool(unknown))
        try:
            run = Run(store, native, self._stand_ins)
            reason = f"{cannot_be_compared(unknown)}; pin it with @step(version=...)" if unknown else ""
            if native.is_needed():
                reason = self._call(file, declared, run) or reason
            told = f"always runs: {reason}" if reason and not declared.always else ""
            return native.commit(store._native, bool(reason) or run._has_other_inputs, run._skipped, told)
        except BaseException:
            native.roll_back()
            print(f"deltaic: error: step {name} failed, and nothing that it wrote was kept", file=sys.stderr)
            raise
        finally:
            sys.stdout.flush()

    def after_commit(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: self._stop.set())
        if self.serving:
            with self._store.serve(**self.serving) as server:
                print(server, flush=True)
                while server.is_running and not self._stop.wait(0.1):
                    pass

    def should_stop(self) -> bool:
        return self._stop.is_set()

    def _call(self, file: Path, declared: _Step, run: Run) -> str:
        """Runs a step's function, and returns why it must run next time too, if so."""
        with OpenedFiles() as opened:
            declared.function(run)
        before = self._identities[file]
        after = self._identities[file] = {later: self._steps[file.stem, later].identify() for later in before}
        if opened.read and not run._has_other_inputs:
            return f"it reads {os.path.relpath(next(iter(opened.read)))}"
        # Were this step skipped, a later one would not find what it has left in a variable.
        helped = [later for later in after if after[later] != before[later]]
        return f"it changes a value that {helped[0]} uses" if helped else ""

    @staticmethod
    def _enter(file: Path) -> None:
        sys.path[0] = str(file.resolve().parent)
        sys.argv = [str(file)]


#: How the words of `deltaic serve --project` become the arguments of `Store.serve`.
_SERVE_OPTIONS: dict[str, Callable[[list[str]], Any]] = {
    "write": bool,
    **dict.fromkeys(["host", "tls_cert", "tls_key"], "".join),
    **dict.fromkeys(["port", "sql_port", "max_connections"], lambda words: int(words[0])),
    **dict.fromkeys(["login_timeout", "idle_timeout"], lambda words: float(words[0])),
    **dict.fromkeys(["allow_hosts", "allow_paths"], list),
}


def _home_of(function: Callable[..., object]) -> Path | None:
    code = getattr(inspect.unwrap(function), "__code__", None)
    return Path(code.co_filename).resolve() if code else None


def main(*words: str) -> int:
    """The native command hands over its arguments, each as `key=value`."""
    given = defaultdict(list)
    for word in words:
        key, value = word.split("=", 1)
        given[key].append(value)
    stand_ins = dict(stand_in.split("=", 1) for stand_in in given["stand_in"])
    if given["format"] == ["ndjson"]:
        # What the steps print must not come between the records.
        sys.stdout = sys.stderr
    try:
        with Store(None if stand_ins else given["store"][0]) as store:
            project = _Project(store, _core.project_files(given["path"]), {name.lower() for name in stand_ins})
            project.serving = {name: read(given[name]) for name, read in _SERVE_OPTIONS.items() if name in given}
            _core.run_project(store._native, project, given["path"], stand_ins, given["format"][0], given["flag"])
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        # Only the frames of the user's own code say where to look.
        report = traceback.TracebackException.from_exception(error)
        report.stack[:] = [frame for frame in report.stack if not is_installed(frame.filename)]
        print("".join(report.format()), end="", file=sys.stderr)
        return 1
    return 0
