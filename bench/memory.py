"""The peak of memory that is not mapped files, while views much larger than the limit are built and refreshed."""

import argparse
import json
import re
import subprocess
import tempfile
import time
from pathlib import Path

TABLES = """
CREATE TABLE events AS
SELECT i AS id, i % 1000 AS shop, (hash(i) % 1000)::BIGINT AS amount, repeat(md5(i::VARCHAR), 6) AS note
FROM range({rows}) t(i);
CREATE TABLE shops AS SELECT i AS shop, i % 7 AS region FROM range(1000) t(i);
CREATE TABLE days AS SELECT i % 1000 AS shop, i // 1000 AS day FROM range(4000) t(i)"""
VIEWS = {
    "large state": "SELECT region, max(note) AS last FROM events JOIN shops USING (shop) GROUP BY region",
    "join that multiplies rows": "SELECT id, day, amount FROM events JOIN days USING (shop)",
    "one join key": "SELECT sum(xor(id, s.shop)) AS n FROM events, (FROM shops WHERE shop < 2) s",
    "one group": "SELECT median(id * amount) AS middle, count(DISTINCT id) AS ids FROM events",
    "one group's mode": "SELECT mode(id) AS commonest FROM events",
    "one running window": "SELECT id, sum(amount) OVER (ORDER BY id) AS so_far FROM events",
    "one sliding window": "SELECT id, lag(amount, 2) OVER (ORDER BY id) AS earlier FROM events",
    "one frame to the end": """SELECT id, sum(amount) OVER (
        ORDER BY id ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING) AS rest FROM events""",
    "one window without a bound": "SELECT id, ntile(100) OVER (ORDER BY id) AS part FROM events",
}
CHANGE = """
DELETE FROM events WHERE id BETWEEN {rows} - 1000 AND {rows};
INSERT INTO events SELECT i, i % 1000, 5, md5(i::VARCHAR) FROM range({rows} - 1000, {rows}) t(i);
UPDATE shops SET region = (region + 1) % 7 WHERE shop % 10 = 1"""


def run(store: Path, limit: str, statements: str) -> tuple[float, float, str]:
    """Runs the command. Returns its peak of anonymous memory in MB, sampled every 2 ms, its seconds and its output."""
    command = ["deltaic", "sql", "--store", str(store), "--memory-limit", limit, "--format", "ndjson", statements]
    start, peak = time.perf_counter(), 0
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        while process.poll() is None:
            if found := re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
                peak = max(peak, int(found[1]))
            time.sleep(0.002)
        output = process.communicate()[0]
    if process.returncode:
        raise RuntimeError(f"failed: {statements}")
    return peak * 1024 / 1e6, time.perf_counter() - start, output


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=4_000_000)
    parser.add_argument("--limit", default="512MB")
    parser.add_argument("--view", choices=VIEWS, action="append")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        store, limit = Path(folder, "store"), arguments.limit
        peak, seconds, _ = run(store, limit, TABLES.format(rows=arguments.rows))
        print(f"Loading {arguments.rows:,} rows within {limit}: peak {peak:.0f} MB, {seconds:.1f} s")
        print("| View | Rows | State | Peak of the build | Peak of a refresh |\n|---|---:|---:|---:|---:|")
        for name in arguments.view or VIEWS:
            built, _, _ = run(store, limit, f"CREATE MATERIALIZED VIEW v WITH (p = 1) AS {VIEWS[name]}")
            run(store, limit, CHANGE.format(rows=arguments.rows))
            refreshed, _, output = run(store, limit, "REFRESH; FROM deltaic_objects() WHERE name = 'v'")
            report, view = map(json.loads, output.splitlines())
            assert report["strategy"] == "incremental", report
            state = view["state_bytes"] / 1e6
            print(f"| {name} | {view['rows']:,} | {state:,.0f} MB | {built:.0f} MB | {refreshed:.0f} MB |", flush=True)
            run(store, limit, "DROP MATERIALIZED VIEW v")


if __name__ == "__main__":
    main()
