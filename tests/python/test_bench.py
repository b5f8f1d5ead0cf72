"""The benchmarks run at a small size. Each exits with an error if an answer differs from DuckDB's."""

import subprocess
import sys
from pathlib import Path

import pytest

BENCH = Path(__file__).resolve().parents[2] / "bench"


@pytest.mark.parametrize(
    ("command", "rows"),
    [
        ("nexmark.py --events 24000 --batch 6000", 24),
        ("refresh.py --rows 20000 --rounds 3 --only revenue reprice top_n", 3),
        ("rebuild.py --rows 10000", 5),
        ("serving.py --rows 1000 --writes 64 --views 16", 4),
        ("sql_port.py --rows 2000 --customers 500 --seconds 1 --runs 1 --subscribers 3 --commits 3", 6),
        ("warehouse.py tpch --scale 0.01 --rounds 2 --also part", 8),
    ],
)
def test_a_benchmark_agrees_with_duckdb(command, rows):
    script, *arguments = command.split()
    done = subprocess.run([sys.executable, BENCH / script, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    _header, _rule, *results = done.stdout.strip().splitlines()
    assert len(results) == rows
