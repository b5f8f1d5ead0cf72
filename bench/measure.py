"""What the benchmarks share: timing, checking an answer against DuckDB's, and printing tables as Markdown."""

import time
from collections.abc import Callable

import duckdb

import deltaic


def seconds(action: Callable[..., object], *arguments: object, **named: object) -> float:
    start = time.perf_counter()
    action(*arguments, **named)
    return time.perf_counter() - start


def processor_seconds(action: Callable[..., object], *arguments: object, **named: object) -> float:
    """Summed over all threads."""
    start = time.process_time()
    action(*arguments, **named)
    return time.process_time() - start


def connect_duckdb(file: str = ":memory:") -> duckdb.DuckDBPyConnection:
    duck = duckdb.connect(file)
    duck.execute("SET enable_progress_bar = false")
    return duck


def check_same(store: deltaic.Store, duck: duckdb.DuckDBPyConnection, table: str, label: str) -> None:
    """Compares the rows in any order. Doubles count to nine digits, because DuckDB's sums depend on the order."""
    values = ", ".join(
        f"format('{{:.8e}}', #{place})" if kind == "DOUBLE" else f"#{place}::VARCHAR"
        for place, (_, kind, *_) in enumerate(duck.sql(f"DESCRIBE {table}").fetchall(), 1)
    )
    digest = f"SELECT count(*), sum(hash([{values}]::VARCHAR)) FROM {table}"
    if store.sql(digest).fetchall() != duck.sql(digest).fetchall():
        raise SystemExit(f"{label}: the rows differ from DuckDB's")


def header(*names: str) -> None:
    print()
    row(*names)
    print("|---|" + "--:|" * (len(names) - 1))


def row(*cells: object) -> None:
    texts = (figure(cell) if isinstance(cell, float) else str(cell) for cell in cells)
    print("| " + " | ".join(texts) + " |", flush=True)


def figure(value: float) -> str:
    return f"{value:,.{2 if value < 1 else 1 if value < 20 else 0}f}"
