"""`--follow`, `--checkpoint`, `run --follow` and `deltaic.query`."""

import os
import pty
import random
import signal
import subprocess
import threading
import time
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import deltaic
from jobs import Job, append, eventually, parsed

MINUTES = "SELECT time_bucket(INTERVAL 1 minute, ts) AS m, sum(n) AS n FROM s GROUP BY m"


def event(clock, n=1):
    return {"ts": f"2026-01-01 10:{clock}", "n": n}


def minute(number, n):
    return {"m": f"2026-01-01 10:0{number}:00", "n": n}


def test_a_checkpoint_prints_each_window_once_it_is_final(cli):
    job = ("--from", "s.ndjson", "--checkpoint", "state", "--lateness", "10s", MINUTES)
    append("s.ndjson", event("00:05"), event("01:05"), event("00:58"))
    assert cli(*job).stdout == ""
    append("s.ndjson", event("01:10"), event("00:59", 100))
    done = cli(*job)
    assert parsed(done.stdout) == [minute(0, 2)]
    assert "1 row was left out" in done.stderr
    assert parsed(cli("--final", *job).stdout) == [minute(1, 2)]
    assert cli("--final", *job).stdout == ""
    assert parsed(cli("--from", "s.ndjson", MINUTES).stdout) == [minute(0, 102), minute(1, 2)]
    assert "query has changed" in cli(*job[:-1], "FROM s", status=1).stderr


def test_any_other_query_prints_its_changes(cli):
    job = ("--from", "s.ndjson", "--checkpoint", "state", "SELECT count(*) AS c, max(n) AS n FROM s")
    append("s.ndjson", {"n": 5})
    assert parsed(cli(*job).stdout) == [{"c": 1, "n": 5, "_weight": 1}]
    append("s.ndjson", {"n": 1, "new": 2})
    assert parsed(cli(*job).stdout) == [{"c": 1, "n": 5, "_weight": -1}, {"c": 2, "n": 5, "_weight": 1}]


def test_a_job_widens_a_column_unless_it_would_need_dropped_rows(cli):
    rows, sums = (("--from", "s.ndjson", "--checkpoint", f"state{i}", q) for i, q in enumerate(("FROM s", MINUTES)))
    append("s.ndjson", {**event("00:05"), "other": 1})
    halves = ("--from", "s.ndjson", "--checkpoint", "halves", "SELECT sum(n // 2) FROM s")
    cli(*rows), cli(*sums), cli(*halves)
    append("s.ndjson", {**event("01:05"), "other": 1.5})
    assert parsed(cli(*rows).stdout) == [{**event("01:05"), "other": 1.5}]
    assert parsed(cli(*sums).stdout) == [minute(0, 1)]
    cli(*halves)
    append("s.ndjson", event("01:06", 2.6), event("02:00"))
    assert parsed(cli(*sums).stdout) == [minute(1, 3.6)]
    stopped = cli(*halves, status=1).stderr
    assert "s.ndjson line 3: 2.6 does not fit n" in stopped
    assert "new checkpoint with --type 'n=DOUBLE'" in stopped and "DROP" not in stopped


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_commits_and_a_second_copy_is_refused(cli, how):
    Path("s.csv").touch()
    job = ("--from", "s.csv", "--checkpoint", "state", "FROM s")
    with Job("--follow", *job) as running:
        append("s.csv", "n\n1\n2")
        assert running.wait_for_rows(1) == [{"n": 1}]
        assert str(running.process.pid) in cli(*job, status=1).stderr
        append("s.csv", "0\n")
        assert running.wait_for_rows(2) == [{"n": 1}, {"n": 20}]
        running.stop(how)
    append("s.csv", "3\n")
    assert parsed(cli(*job).stdout) == [{"n": 3}]


def test_standard_input_is_followed_until_it_ends():
    with Job("--from", "-", "--follow", MINUTES.replace("FROM s", "FROM stdin"), stdin=subprocess.PIPE) as job:
        job.process.stdin.write(b"ts,n\n2026-01-01 10:00:05,1\n2026-01-01 10:01:05,2\n")
        job.process.stdin.flush()
        assert job.wait_for_rows(1) == [minute(0, 1)]
        job.process.stdin.close()
        assert job.process.wait(60) == 0
        assert job.rows == [minute(0, 1), minute(1, 2)]


@pytest.mark.parametrize("count", [1, 200_000])
def test_a_closed_pipe_ends_the_job_quietly(count):
    append("s.csv", "n\n" + "1\n" * count)
    with subprocess.Popen(
        ["deltaic", "--from", "s.csv", "--follow", "FROM s"], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as job:
        assert job.stdout.readline() == b'{"n":1}\n'
        job.stdout.close()
        assert (job.wait(60), job.stderr.read()) == (0, b"")


def test_a_terminal_shows_rows_rate_lag_and_watermark():
    append("s.ndjson", event("00:05"))
    terminal, device = pty.openpty()
    with subprocess.Popen(["deltaic", "--from", "s.ndjson", "--follow", MINUTES], stderr=device) as job:
        os.close(device)
        shown = b""
        while b"watermark 2026-01-01 10:00:05" not in shown:
            shown += os.read(terminal, 1000)
        job.terminate()
    assert b"1 rows in, 0 out" in shown
    assert b"/s, lag 0B" in shown


def test_kills_lose_and_double_nothing_in_a_file(cli):
    seed = 11
    print("seed", seed)
    rng, duck = random.Random(seed), duckdb.connect()
    query = """SELECT time_bucket(INTERVAL 1 minute, ts) AS m, zone, count(*) AS c, sum(n) AS n
               FROM s LEFT JOIN zones USING (k) GROUP BY ALL"""
    duck.sql("""CREATE TABLE s AS SELECT range AS n, range % 11 AS k,
                TIMESTAMP '2026-01-01' + to_seconds(range - (hash(range) % 20)::INT) AS ts FROM range(200000);
                CREATE TABLE zones AS SELECT range AS k, range % 3 AS zone FROM range(10)""")
    duck.sql(f"COPY s TO 'all.json'; COPY zones TO 'zones.csv'; COPY ({query}) TO 'want.json'")
    data, kills = Path("all.json").read_text(), 8
    job = (
        "--from",
        "s.ndjson",
        "--dimension",
        "zones=zones.csv",
        "--lateness",
        "20s",
        "--checkpoint",
        "state",
        "--sink",
        "out.ndjson",
        query,
    )
    for kill in range(kills):
        append("s.ndjson", data[len(data) * kill // kills : len(data) * (kill + 1) // kills])
        with Job("--follow", *job) as running:
            time.sleep(rng.uniform(0.05, 0.4))
            assert running.process.poll() is None, running.errors
    cli("--final", *job)
    assert sorted(Path("out.ndjson").read_text().splitlines()) == sorted(Path("want.json").read_text().splitlines())


PIPELINE = """CREATE SOURCE s FROM 's.ndjson' WITH (event_time = 'ts');
              CREATE CONTINUOUS TABLE minutes AS {query};
              CREATE SINK out FROM minutes TO 'out.ndjson'"""


@pytest.mark.parametrize("file", ["p.sql", "p.py"])
def test_a_pipeline_is_followed(cli, file):
    script = PIPELINE.format(query=MINUTES)
    Path(file).write_text(
        script if file == "p.sql" else f"from deltaic import step\n@step\ndef define(run):\n    run.sql({script!r})\n"
    )
    append("s.ndjson", event("00:05"))
    with Job("run", file, "--follow") as job:
        job.wait_for(Path("out.ndjson").exists)
        append("s.ndjson", event("01:05"))
        job.wait_for(lambda: Path("out.ndjson").read_text())
        job.stop()
    append("s.ndjson", event("02:05"))
    cli("sql", "REFRESH") if file == "p.py" else cli("run", file)
    assert parsed(Path("out.ndjson").read_text()) == [minute(0, 1), minute(1, 1)]


def test_a_stand_in_replaces_a_source_and_no_sink_is_written(cli):
    Path("p.sql").write_text(PIPELINE.format(query=MINUTES))
    append("sample.csv", "ts,n\n2026-01-01 10:00:05,42\n2026-01-01 10:01:05,1")
    assert "42" in cli("run", "p.sql", "--stand-in", "s=sample.csv").stdout.split("minutes:")[1]
    assert not Path("out.ndjson").exists()


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_query_joins_a_frame_and_pins_it(frame):
    append("s.ndjson", {"k": 2}, {"k": 1})
    query, names = "FROM s JOIN names USING (k)", {"k": [1, 2], "name": ["one", "two"]}
    result = deltaic.query(query, source="s.ndjson", tables={"names": frame(names)})
    assert result.fetchall() == [(2, "two"), (1, "one")]
    assert [batch.num_rows for batch in result] == [2]

    def resume():
        return deltaic.query(
            query, source={"uri": "s.ndjson", "on_error": "skip"}, tables={"names": frame(names)}, checkpoint="state"
        )

    assert resume().fetchall() == result.fetchall()
    append("s.ndjson", {"k": 1})
    assert resume().fetchall() == [(1, "one")]
    names["name"][0] = "uno"
    with pytest.raises(deltaic.ConflictError, match="dimension names has changed"):
        resume()


def test_a_followed_query_gives_a_batch_again_unless_the_next_was_asked_for():
    append("s.ndjson", {"n": 1})
    with deltaic.query("FROM s", source="s.ndjson", follow=True, checkpoint="state") as stream:
        assert next(stream).to_pylist() == [{"n": 1}]
        append("s.ndjson", {"n": 2})
        assert next(stream).to_pylist() == [{"n": 2}]
    stream = deltaic.query("FROM s", source="s.ndjson", follow=True, checkpoint="state")
    assert next(stream).to_pylist() == [{"n": 2}]
    threading.Timer(0.3, stream.close).start()
    assert list(stream) == []


def test_a_store_follows_until_it_is_told_to_stop(store):
    append("s.ndjson", {"n": 1})
    store.sql("CREATE SOURCE s FROM 's.ndjson'; CREATE SINK k FROM s TO 'out.ndjson'; REFRESH")
    stop = threading.Event()
    follower = threading.Thread(target=store.follow, args=[stop])
    follower.start()
    append("s.ndjson", {"n": 2})
    try:
        eventually(lambda: Path("out.ndjson").read_text() == '{"n":1}\n{"n":2}\n')
    finally:
        stop.set()
        follower.join()


@pytest.mark.parametrize("checkpoint", [None, "checkpoint"])
def test_an_unknown_table_draws_the_name_of_the_stream(checkpoint):
    append("my-data.ndjson", {"n": 1})
    with pytest.raises(deltaic.QueryError, match=r'orders does not exist! The stream is called "my-data"'):
        deltaic.query("FROM orders", source="my-data.ndjson", checkpoint=checkpoint)


@pytest.mark.parametrize(
    "query", ["SELECT ts::DATE AS d, count(*) AS c FROM s GROUP BY d", MINUTES, "FROM s WHERE n > 1"]
)
def test_a_final_run_has_the_rows_without_a_time_and_the_last_keys(cli, query):
    append("s.ndjson", {"ts": None, "n": 2}, *[event("00:05")] * 100_000, event("02:00", 2))
    append("s.ndjson", {"ts": None, "n": 3, "extra": 7})
    final = parsed(cli("--from", "s.ndjson", "--checkpoint", "state", "--final", query).stdout)
    assert all(row.pop("_weight", 1) == 1 for row in final)
    assert sorted(final, key=str) == sorted(parsed(cli("--from", "s.ndjson", query).stdout), key=str) != []


def test_a_resumed_job_prints_a_new_key(cli):
    job = ("--from", "s.ndjson", "--checkpoint", "state", "FROM s")
    for record in ({"n": 1}, {"n": 2, "extra": 7}, {"n": 3, "extra": 8}):
        append("s.ndjson", record)
        assert parsed(cli(*job).stdout) == [record]


def test_a_job_takes_other_reading_options_only_to_get_past_a_record(cli):
    job = ("--from", "s.csv", "--checkpoint", "state", "FROM s")
    append("s.csv", "n,name\n1,a\n")
    cli(*job)
    assert "new checkpoint" in cli("--encoding", "latin1", *job, status=1).stderr
    Path("s.csv").write_bytes(b"n,name\n1,a\n2,\xe9\n")
    cli(*job, status=1)
    assert parsed(cli("--encoding", "latin1", *job).stdout) == [{"n": 2, "name": "é"}]


def test_a_column_that_has_only_been_null_can_be_summed(cli):
    append("s.ndjson", {"n": None, "m": None, "name": None})
    query = ("--from", "s.ndjson", "SELECT sum(n) AS n, sum(m) AS m, max(upper(name)) AS name FROM s")
    assert parsed(cli(*query).stdout) == [{"n": None, "m": None, "name": None}]
    cli("--checkpoint", "state", *query)
    append("s.ndjson", {"n": 9, "m": 2.5, "name": "a"})
    assert {"n": 9, "m": 2.5, "name": "A", "_weight": 1} in parsed(cli("--checkpoint", "state", *query).stdout)
