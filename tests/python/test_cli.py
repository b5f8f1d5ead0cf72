"""The `deltaic` command on a store."""

import json
import subprocess
from pathlib import Path

import duckdb
import pytest

import deltaic


def test_version(cli):
    assert cli("--version").stdout == f"deltaic {deltaic.__version__}\n"


def test_statements_come_from_an_argument_a_file_or_standard_input(cli):
    assert (
        cli("sql", "CREATE TABLE t AS SELECT 1 AS v; CREATE MATERIALIZED VIEW s AS SELECT sum(v) s FROM t").stdout == ""
    )
    Path("more.sql").write_bytes("\ufeff-- a comment; with a semicolon\r\nINSERT INTO t VALUES (2);\r\n".encode())
    cli("sql", "-f", "more.sql")
    assert json.loads(cli("sql", "--format", "ndjson", stdin="REFRESH").stdout)["name"] == "s"
    assert cli("--format", "csv", "sql", "FROM s; SELECT 'a,b' AS x").stdout == 's\n3\nx\n"a,b"\n'
    assert cli("sql", "FROM s").stdout == "s\n─\n3\n(1 row)\n"


def test_the_flag_beats_the_variable_which_beats_the_default(cli, monkeypatch):
    cli("sql", "CREATE TABLE a (v INTEGER)")
    monkeypatch.setenv("DELTAIC_STORE", "variable")
    cli("sql", "CREATE TABLE b (v INTEGER)")
    cli("sql", "--store", "after", "CREATE TABLE c (v INTEGER)")
    cli("--store", "before", "sql", "CREATE TABLE d (v INTEGER)")
    for folder, table in {".deltaic": "a", "variable": "b", "after": "c", "before": "d"}.items():
        assert deltaic.open(folder).sql("SHOW TABLES").fetchall() == [(table,)]


def test_status_shows_what_is_stale(cli):
    assert ".deltaic" in cli("status", status=1).stderr
    cli("sql", "CREATE TABLE t (v INTEGER); CREATE MATERIALIZED VIEW copy_of_t AS FROM t; INSERT INTO t VALUES (1)")
    rows = map(json.loads, cli("status", "--format", "ndjson").stdout.splitlines())
    assert [(row["name"], row["rows"], row["stale"]) for row in rows] == [("copy_of_t", 0, True), ("t", 1, False)]


def test_status_shows_plain_views_refreshes_rows_written_and_unread_files(cli):
    Path("in").mkdir()
    Path("in/1.csv").write_text("n\n1\n2\n")
    cli("sql", "CREATE SOURCE s FROM 'in'; CREATE VIEW plain AS FROM s; CREATE SINK k FROM s TO 'out.csv'; REFRESH")
    cli("map", "in", "--name", "d", "--exec", "true {}")
    Path("in/1.csv").touch()
    Path("in/2.csv").write_text("n\n3\n")
    Path("in/3.csv").write_text("n\nmany\n")
    table = [[cell.strip() for cell in line.split("│")] for line in cli("status").stdout.splitlines()]
    assert [(row[0], row[1], row[2], row[5]) for row in table[2:-1]] == [
        ("d", "materialized view", "1", "current"),
        ("k", "sink", "2", "current"),
        ("plain", "view", "NULL", "current"),
        ("s", "source", "2", "2 files unread"),
    ]
    assert table[5][4] == "just now"
    cli("sql", "REFRESH", status=1)
    shown = subprocess.run(["deltaic", "status"], capture_output=True, text=True).stdout
    assert "failing" in shown
    assert "s: cannot refresh s: in/3.csv line 2" in shown


def test_a_mistyped_store_or_command_is_named(cli):
    assert "there is no store in nope" in cli("sql", "--store", "nope", "FROM orders", status=1).stderr
    assert "there is no command sqll; the commands are sql" in cli("sqll", "FROM orders", status=2).stderr


def test_reading_makes_no_store(cli):
    assert cli("sql", "--format", "csv", "SELECT 1 AS v").stdout == "v\n1\n"
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["sqll"],
        ["sql", "--format", "xml", "SELECT 1"],
        ["sql", "-f", "a.sql", "SELECT 1"],
        ["run"],
        ["--from", "a.csv"],
        ["--dimension", "a=a.csv", "SELECT 1"],
        ["--from", "a.csv", "--dimension", "b.csv", "SELECT 1"],
        ["--from", "a.csv", "--dimension-option", "b.format=csv", "SELECT 1"],
    ],
    ids=" ".join,
)
def test_wrong_usage_exits_with_2(cli, arguments):
    done = cli(*arguments, status=2)
    assert done.stdout == ""
    assert "--help" in done.stderr


def test_failures_exit_with_1_and_cannot_steer_the_terminal(cli):
    assert "none.sql" in cli("sql", "-f", "none.sql", status=1).stderr
    assert "\\x1b[2J\\x9b" in cli("sql", "SELECT (chr(27) || '[2J' || chr(155))::INTEGER", status=1).stderr


def test_a_full_disk_is_a_failure():
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(["deltaic", "sql", "SELECT 1"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (1, "deltaic: error: cannot write to standard output\n")


OUTPUTS = {
    "types": "SELECT COLUMNS(lambda c: c NOT LIKE '%_enum' OR c = 'small_enum') FROM test_all_types()",
    "reals": """SELECT (hash(i) % 2000000 / 1000 - 1000) * 10 ** (i % 60 - 30) AS a, a::FLOAT AS b,
                       10 ** (i % 60 - 30) AS c,
                       (i / 8)::DECIMAL(9, 3) AS d, -0.0::DOUBLE AS z, 5e-324 AS tiny FROM range(3000) t(i)""",
    "texts": """SELECT chr(i::INTEGER) AS "a ""b", 'x' || chr(i::INTEGER) AS y, '' AS e, 1 AS y
                FROM range(1, 300) t(i)""",
    "nested": """SELECT '{ "a b" : [1, "x\\" y"]\n}'::JSON AS j, [TIMESTAMPTZ '2026-01-01 00:00:00+00'] AS z,
                        {'s': sum(1), 'd': 1.50} AS s, 5::VARIANT AS v""",
}


@pytest.mark.parametrize("rows", OUTPUTS)
@pytest.mark.parametrize(("ours", "theirs"), [("ndjson", "json"), ("csv", "csv")])
def test_output_has_the_bytes_of_duckdbs_copy(rows, ours, theirs):
    zone = "SET TimeZone = 'Asia/Kolkata'; "
    query = OUTPUTS[rows] if ours == "ndjson" else OUTPUTS[rows].replace("1 AS y", "1")
    duckdb.connect().execute(f"{zone} COPY ({query}) TO 'want' (FORMAT {theirs})")
    got = subprocess.run(["deltaic", "sql", "--format", ours, zone + query], capture_output=True, check=True).stdout
    assert got.splitlines() == Path("want").read_bytes().splitlines()


def test_the_demo_checks_each_refresh_and_leaves_nothing(cli):
    assert cli("demo").stdout.count("Recomputing gives the same rows") == 4
    assert list(Path().iterdir()) == []
