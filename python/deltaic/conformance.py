"""Checks that a connector keeps its promise through `kill -9`: each change exactly once, and never a part of one.

Both checks work on rows of `id BIGINT, text VARCHAR`. They run Deltaic in other processes, which they kill at random
moments and just where a connector is most likely to go wrong. After each kill, a new process must bring the copy up
to a model that is kept here. A failure is an `AssertionError` that names the seed.
"""

import itertools
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from types import FrameType
from typing import Any

import deltaic
from deltaic import _plugins

__all__ = ["check_sink", "check_source"]

Row = tuple[int, str | None]

_TEXTS = ("plain", "it's", 'a "quote", and a comma', "two\nlines", "ünï 日本", None)
_ANSWER = "deltaic conformance:"
_AT_A_LINE = "in a write, at its last line but "


def check_source(
    uri: str,
    change: Callable[[list[Row], list[Row]], object],
    *,
    options: Mapping[str, str] | None = None,
    removes: bool = False,
    lists_columns: bool = True,
    setup: str = "",
    kills: int = 12,
    seed: int = 0,
) -> None:
    """`change(added, removed)` changes the rows at `uri`, of which there are none at first.

    Rows are removed only with `removes`. `setup` is Python that each process runs first, such as to register the
    connector. Without `lists_columns`, the source is left to find its columns.
    """
    columns = "(id BIGINT, text VARCHAR)" if lists_columns else ""
    with _Trial(setup, seed, removes, repeats=not removes) as trial:

        def step() -> None:
            change(*trial.next_change())

        def verify() -> None:
            with deltaic.open(trial.store, read_only=True) as store:
                trial.expect(Counter(store.sql("SELECT id, text FROM copy").fetchall()), "the source")
                trial.expect({row[:2]: row[2] for row in store.sql("FROM counted").fetchall()}, "a view of the source")

        step()
        trial.run(
            f"CREATE SOURCE copy {columns} FROM {_literal(uri)}{_with(options)};"
            "CREATE MATERIALIZED VIEW counted AS SELECT id, text, count(*) FROM copy GROUP BY ALL"
        )
        trial.kill_and_resume(kills, step, verify, ("in a change", "", "after a change", ""))


def check_sink(
    uri: str,
    read: Callable[[], Iterable[Mapping[str, Any]]],
    *,
    options: Mapping[str, str] | None = None,
    removes: bool = True,
    setup: str = "",
    kills: int = 12,
    seed: int = 0,
) -> None:
    """`read()` gives what is at `uri`, in its order, as dicts of `id`, `text`, and any `_weight` or `_deleted`.

    The sink writes a materialized view, which loses rows only with `removes`. If the connector cannot say which change
    it last completed, `read` must leave out those that came again, by their numbers.
    """
    has_key = "key" in (options or {})
    with _Trial(setup, seed, removes, repeats=not has_key) as trial:

        def step() -> None:
            added, removed = trial.next_change()
            values = ", ".join(f"({number}, {_literal(text)})" for number, text in added)
            delete = f"DELETE FROM rows WHERE id IN ({', '.join(str(row[0]) for row in removed)});" if removed else ""
            # Of the copies of a row, only some may go.
            stay = [row for row in trial.rows_before.elements() if row[0] in {gone[0] for gone in removed}]
            values += "".join(f", ({n}, {_literal(text)})" for n, text in (Counter(stay) - Counter(removed)).elements())
            trial.run(f"BEGIN; {delete} INSERT INTO rows VALUES {values}; COMMIT")

        def verify() -> None:
            trial.expect(_replay(read(), has_key), "the destination")

        trial.run(
            f"CREATE TABLE rows (id BIGINT, text VARCHAR) WITH (append_only = {not removes});"
            "CREATE MATERIALIZED VIEW shown AS SELECT id, text FROM rows WHERE id >= 0;"
            f"CREATE SINK copy FROM shown TO {_literal(uri)}{_with(options)}"
        )
        step()
        trial.kill_and_resume(kills, step, verify, ("after a write", "", _AT_A_LINE, "", _AT_A_LINE, "before a write"))


def _literal(text: str | None) -> str:
    return "NULL" if text is None else "'" + text.replace("'", "''") + "'"


def _with(options: Mapping[str, str] | None) -> str:
    listed = ", ".join(f"{name} = {_literal(value)}" for name, value in (options or {}).items())
    return f" WITH ({listed})" if listed else ""


def _replay(records: Iterable[Mapping[str, Any]], has_key: bool) -> dict[Row, int]:
    rows: Counter[Row] = Counter()
    by_key: dict[int, Row] = {}
    for record in records:
        row = record["id"], record["text"]
        if has_key and "_deleted" in record and row[0] in by_key:
            rows[by_key.pop(row[0])] -= 1
        if not record.get("_deleted"):
            rows[row] += record.get("_weight", 1)
            by_key[row[0]] = row
    return {row: count for row, count in rows.items() if count}


class _Trial:
    """A store, the process that works on it, and the rows that there should be."""

    def __init__(self, setup: str, seed: int, removes: bool, repeats: bool) -> None:
        self._setup, self._seed, self._removes, self._repeats = setup, seed, removes, repeats
        self._random = random.Random(seed)
        self._folder = tempfile.TemporaryDirectory()
        self.store = f"{self._folder.name}/store"
        self._process: subprocess.Popen[str] | None = None
        self._rows: Counter[Row] = Counter()
        self.rows_before: Counter[Row] = Counter()
        self._next_id = 0
        self._last_event = "the first refresh"

    def __enter__(self) -> "_Trial":
        return self

    def __exit__(self, *_: object) -> None:
        self._kill()
        self._folder.cleanup()

    def next_change(self) -> tuple[list[Row], list[Row]]:
        """New rows, some of them twice; and rows that go, some of which come back with another text."""
        self.rows_before = self._rows.copy()
        present = list(self._rows.elements())
        removed = self._random.sample(present, min(len(present), self._random.randint(0, 12))) if self._removes else []
        added: list[Row] = [(row[0], f"changed {self._next_id}") for row in removed[::2]]
        for _ in range(self._random.randint(1, 30)):
            self._next_id += 1
            added += [(self._next_id, self._random.choice(_TEXTS))] * (
                2 if self._repeats and self._next_id % 4 == 0 else 1
            )
        self._rows = self._rows - Counter(removed) + Counter(added)
        return added, removed

    def expect(self, found: Mapping[Row, int], what: str) -> None:
        wrong = {row: (found.get(row, 0), self._rows[row]) for row in {*found, *self._rows}}
        wrong = {row: counts for row, counts in wrong.items() if counts[0] != counts[1]}
        if wrong:
            row, (has, wanted) = min(wrong.items(), key=repr)
            raise AssertionError(
                f"after {self._last_event}, {what} has the row {row} {has} times, not {wanted}; "
                f"{len(wrong)} rows are wrong (seed {self._seed})"
            )

    def _send(self, aim: str, statements: str) -> "subprocess.Popen[str]":
        if not self._process:
            program = f"{self._setup}\nfrom deltaic.conformance import _serve\n_serve({self.store!r})"
            self._process = subprocess.Popen(
                [sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
            )
        print(aim, statements.encode().hex(), sep=":", file=self._process.stdin, flush=True)
        return self._process

    def run(self, statements: str, aim: str = "") -> bool:
        """Returns whether the process is still there."""
        process = self._send(aim, statements)
        assert process.stdout
        lines = (line for line in process.stdout if line.startswith(_ANSWER))
        line = next(lines, "")
        if failure := line.removeprefix(_ANSWER).strip() if line or aim else "the process ended":
            raise AssertionError(f"after {self._last_event}: {failure} (seed {self._seed})")
        return bool(line)

    def _kill(self) -> None:
        if process := self._process:
            self._process = None
            with process:
                process.kill()

    def kill_and_resume(
        self, kills: int, step: Callable[[], None], verify: Callable[[], None], aims: tuple[str, ...]
    ) -> None:
        """An empty aim is a random moment."""
        self.run("REFRESH")
        verify()
        lines = itertools.count()
        for number in range(kills):
            step()
            start = time.monotonic()
            self.run("REFRESH")
            duration = time.monotonic() - start
            step()
            aim = aims[number % len(aims)]
            if aim == _AT_A_LINE:
                aim += str(next(lines))
            # No such place is in a connector that is not written in Python, and not each write runs each line.
            if aim and self.run("REFRESH", aim):
                aim = ""
                step()
            if not aim:
                self._send("", "REFRESH")
                time.sleep(self._random.uniform(0, duration))
            self._kill()
            self._last_event = f"kill {number + 1} ({aim or 'at a random moment'})"
            # The next change must not be mixed up with the one that was cut short.
            if number % 4 != 1:
                step()
            self.run("REFRESH")
            verify()
        self._last_event = "a refresh with nothing new"
        self.run("REFRESH")
        verify()


def _serve(folder: str) -> None:
    """Runs the statements of each line of standard input, and dies where the line says, if it comes there."""
    aim = ""

    def reach(place: str) -> None:
        if place == aim:
            os.kill(os.getpid(), signal.SIGKILL)

    read, write = _plugins.OpenSource.next, _plugins.OpenSink.write

    def reading(source: _plugins.OpenSource) -> _plugins.Part | None:
        part = read(source)
        reach("after a change" if part is None else "in a change" if part[1] else "within")
        return part

    lines: list[int] = []

    def writing(opened: _plugins.OpenSink, *arguments: Any) -> None:
        """Notes the lines that the sink's own file runs, so that the next write can die at one of them."""
        file = type(opened.sink).write.__code__.co_filename
        fatal = (
            lines[-1 - int(aim.removeprefix(_AT_A_LINE)) % len(lines)] if aim.startswith(_AT_A_LINE) and lines else 0
        )
        lines.clear()

        def trace(frame: FrameType, event: str, _: object) -> Any:
            if frame.f_code.co_filename != file:
                return None
            if event == "line" and frame.f_lineno == fatal:
                reach(aim)
            if event == "line" and frame.f_lineno not in lines:
                lines.append(frame.f_lineno)
            return trace

        reach("before a write")
        sys.settrace(trace)
        try:
            write(opened, *arguments)
        finally:
            sys.settrace(None)
        reach("after a write")

    put = _plugins.OpenObjects.put

    def putting(opened: _plugins.OpenObjects, file: str, uri: str) -> None:
        reach("before a write")
        put(opened, file, uri)
        reach("after a write")

    _plugins.OpenObjects.put = putting  # type: ignore[method-assign, assignment]
    _plugins.OpenSource.next = reading  # type: ignore[method-assign, assignment]
    _plugins.OpenSink.write = writing  # type: ignore[method-assign, assignment]
    store = deltaic.open(folder)
    for line in sys.stdin:
        aim, _, statements = line.strip().partition(":")
        try:
            store.sql(bytes.fromhex(statements).decode())
            print(f"\n{_ANSWER}", flush=True)
        except deltaic.Error as error:
            print(f"\n{_ANSWER}", *str(error).splitlines(), flush=True)
