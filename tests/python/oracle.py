"""Runs the same statements on a Deltaic store and on plain DuckDB, and compares what they hold."""

import math
from pathlib import Path

import duckdb

import deltaic

FLOATS = ("DOUBLE", "FLOAT")


def records(result) -> list[dict]:
    return [dict(zip(result.columns, row, strict=True)) for row in result.fetchall()]


def _types(engine, name: str) -> list[str]:
    return [row[1] for row in engine.sql(f"DESCRIBE {name}").fetchall()]


def _rows(engine, name: str, types: list[str]) -> list[tuple]:
    """Sorted rows of (exact columns as text, float columns as numbers)."""
    rows = []
    for row in engine.sql(f"SELECT COLUMNS(*)::VARCHAR FROM {name}").fetchall():
        exact = [repr(v) for v, t in zip(row, types, strict=True) if t not in FLOATS]
        floats = [None if v is None else float(v) for v, t in zip(row, types, strict=True) if t in FLOATS]
        rows.append((exact, floats))
    return sorted(rows, key=lambda row: (row[0], [f"{v + 0.0:.6e}" if v is not None else "" for v in row[1]]))


def _same(a: float | None, b: float | None, tolerance: float) -> bool:
    if a is None or b is None:
        return a is b
    return (math.isnan(a) and math.isnan(b)) or math.isclose(a, b, rel_tol=tolerance, abs_tol=tolerance)


class Twin:
    def __init__(self, path: Path, tolerance: float = 1e-9, shards: int | None = None):
        self.path, self.tolerance, self.has_clock = path, tolerance, False
        self.store, self.duck = deltaic.open(path, shards=shards), duckdb.connect()

    def run(self, *statements: str) -> None:
        """One transaction on each side."""
        for engine in (self.store, self.duck):
            for statement in ("BEGIN", *statements, "COMMIT"):
                engine.sql(statement)

    def table(self, name: str, columns: str, shard_key: str | None = None, options: str = "") -> None:
        """DuckDB gets no options."""
        own = ", ".join(filter(None, [shard_key and f"shard_key = '{shard_key}'", options]))
        self.store.sql(f"CREATE TABLE {name} ({columns})" + (own and f" WITH ({own})"))
        self.duck.sql(f"CREATE TABLE {name} ({columns})")

    def view(self, name: str, query: str) -> None:
        # Without p = 1, any change to a small table would be a rebuild, and nothing incremental would be tried.
        self.duck.sql(f"CREATE VIEW {name} AS {self._at_clock(query)}")
        self.store.sql(f"CREATE MATERIALIZED VIEW {name} WITH (p = 1) AS {query}")

    def set_clock(self, time: str) -> None:
        """Stops both clocks. Call it before the views that read them are defined."""
        self.store.sql(f"SET deltaic_clock = '{time}'")
        self.duck.sql(f"SET VARIABLE clock = TIMESTAMPTZ '{time}'")
        self.has_clock = True

    def _at_clock(self, query: str) -> str:
        if not self.has_clock:
            return query
        return query.replace("current_date", "now()::DATE").replace("now()", "getvariable('clock')")

    def refresh(self, name: str) -> str:
        return next(r["strategy"] for r in records(self.store.sql(f"REFRESH {name}")) if r["name"] == name)

    def reopen(self) -> None:
        self.store.close()
        self.store = deltaic.open(self.path)

    def check(self, name: str) -> list[tuple]:
        types = _types(self.duck, name)
        assert _types(self.store, name) == types, f"{name}: column types differ from DuckDB's {types}"
        got, want = _rows(self.store, name, types), _rows(self.duck, name, types)
        assert len(got) == len(want), f"{name}: {len(got)} rows, DuckDB has {len(want)}"
        for ours, theirs in zip(got, want, strict=True):
            floats = zip(ours[1], theirs[1], strict=True)
            same = ours[0] == theirs[0] and all(_same(a, b, self.tolerance) for a, b in floats)
            assert same, f"{name}: {ours}, DuckDB has {theirs}"
        return want
