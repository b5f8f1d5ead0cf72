"""`deltaic --from`: one query over files."""

import gzip
import json
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest

SALES = "shop,amount,day,note\n2,5.5,2026-01-02,café\n1,7,2026-01-03,\n"
SALES_ROWS = [
    {"shop": 2, "amount": 5.5, "day": "2026-01-02", "note": "café"},
    {"shop": 1, "amount": 7.0, "day": "2026-01-03", "note": None},
]
SALES_NDJSON = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in SALES_ROWS)


def rows(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("sales.csv", SALES.encode()),
        ("sales.csv", SALES.replace("\n", "\r\n").encode("utf-8-sig")),
        ("sales.csv", SALES.encode("utf-16")),
        ("sales.csv", SALES.replace(",", ";").replace(".", ",").encode()),
        ("sales.csv", ("sep=|\n" + SALES.replace(",", "|")).encode()),
        ("sales.csv", ("Sales report,,,\n\n" + SALES + "\n\n").encode()),
        ("sales.csv", SALES.replace("\n", ",\n").encode()),
        ("sales.csv", SALES.replace(",", ", ").encode()),
        ("sales.csv", SALES.replace("\n", "\r\n  \n", 2).encode()),
        ("sales.tsv", SALES.replace(",", "\t").encode()),
        ("sales.csv.gz", gzip.compress(SALES.encode())),
        ("sales.ndjson", SALES_NDJSON.encode("utf-8-sig")),
        ("sales.json", json.dumps(SALES_ROWS, indent=2).encode()),
        ("sales", gzip.compress(SALES_NDJSON.encode())),
        ("sales.[1].csv", SALES.encode()),
        ("sales.csv", SALES.replace("\n", "\r").encode()),
        ("sales.csv", SALES.rstrip().encode()),
        ("sales.csv", SALES.replace("2026-01-02", "02.01.2026").replace("2026-01-03", "3.1.2026").encode()),
        ("sales.csv.zst", pa.compress(SALES.encode(), "zstd", asbytes=True)),
        ("sales.csv.gz", gzip.compress(SALES[:30].encode()) + gzip.compress(SALES[30:].encode())),
        ("sales.ndjson", SALES_NDJSON.replace('"shop": 1', '"Shop": 1').encode("utf-16")),
        ("sales.json", "".join(json.dumps(row, indent=2) for row in SALES_ROWS).encode()),
    ],
    ids=range(22),
)
def test_a_file_reads_the_same_however_it_was_saved(cli, name, content):
    Path(name).write_bytes(content)
    assert rows(cli("--from", name, "FROM sales")) == SALES_ROWS


def test_standard_input_folders_globs_and_parquet(cli):
    assert rows(cli("--from", "-", "FROM stdin", stdin=SALES)) == SALES_ROWS
    Path("parts").mkdir()
    Path("parts/b.csv").write_text("v,extra\n2.5,x\n")
    Path("parts/a.csv").write_text("v\n1\n")
    Path("parts/.hidden").write_text("junk")
    want = [{"v": 1.0, "extra": None}, {"v": 2.5, "extra": "x"}]
    for uri in ("parts", "parts/", "parts/*.csv", f"file://{Path.cwd()}/parts"):
        assert rows(cli("--from", uri, "FROM parts")) == want
    duckdb.sql("COPY (SELECT 1 AS v) TO 'one.parquet'")
    assert rows(cli("--from", "one.parquet", "FROM one")) == [{"v": 1}]


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (["1", "2.6"], "DOUBLE"),
        (["1", "007"], "VARCHAR"),
        (["1", "+4412345"], "VARCHAR"),
        (["1", "12E3"], "VARCHAR"),
        (["1", "123456789012345678901234567890"], "HUGEINT"),
        (["0.5", "9007199254740993"], "DECIMAL(38,1)"),
        (["0.1", "0.30000000000000004"], "DOUBLE"),
        (["2026-01-02", "01/02/026"], "VARCHAR"),
        (["2026-01-02", "2026-02-30"], "VARCHAR"),
        (["2024-02-29T23:59:59", "2026-01-02 00:00:00.25"], "TIMESTAMP"),
        *(
            (["2026-01-02 10:00:00", wrong], "VARCHAR")
            for wrong in ("2026-02-29 10:00:00", "2026-01-02 24:00:00", "2026-01-02 10:00:60", "2026-01-02 10:00:001")
        ),
        (["2026-01-02 03:04:05", "2026-01-02 03:04:05.123456789"], "TIMESTAMP_NS"),
        (["2026-01-02 03:04:05", "2026-01-02 03:04:05+02"], "VARCHAR"),
        (["true", "false"], "BOOLEAN"),
        (["1", "nan"], "DOUBLE"),
    ],
)
def test_the_last_of_many_values_still_decides_the_type(cli, values, kind):
    common, last = values
    Path("t.csv").write_text("v\n" + f"{common}\n" * 30_000 + f"{last}\n")
    [row] = rows(cli("--from", "t.csv", "SELECT typeof(v) AS kind, v::VARCHAR AS text FROM t OFFSET 30000"))
    assert (row["kind"], row["text"].removesuffix(".0")) == (kind, last)


def test_json_loses_no_key_digit_or_zero(cli):
    last = '{"id":123456789012345678901234567890,"x":9007199254740993,"zip":"007","day":"2026-02-01","new":{"a":1}}'
    Path("t.ndjson").write_text('{"id":1,"x":0.5,"zip":"123","day":"2026-02-03"}\n' * 30_000 + last + "\n")
    assert cli("--from", "t.ndjson", "FROM t OFFSET 30000").stdout == last.replace("993", "993.0") + "\n"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "a,b\n1,2\n3,4,5\n6,7\n", "line 3"),
        ("t.csv", 'a,b\n1,2\n3,"open\n', "line 3"),
        ("t.csv", "a;b\n1;1.234\n", "decimal_separator"),
        ("t.csv", "", "empty"),
        ("t.ndjson", '{"a":1}\n{"a":\n{"a":3}\n', "line 2: malformed JSON"),
        ("t.ndjson", '{"a":1}\n{"a":2,"a":3}\n', "line 2: it has the key a twice"),
        ("t.ndjson", '{"a":1}\n{"a":2} 3\n', "line 2: malformed JSON"),
        ("t.ndjson", '{"a":1}\n{"a":007}\n', "line 2: malformed JSON"),
        ("t.ndjson", '{"a":1}\n{"a":', "line 2: malformed JSON"),
        ("t.ndjson", '{"a":' + "[" * 100 + "]" * 100 + "}\n", "nested more than 64"),
        ("t.json", '[{"a":1},\n{"a":2}', "cut off"),
        ("t.csv", "day\n01/02/2026\n03/04/2026\n", "date_order"),
        ("t.csv", "day\n13/02/2026\n02/13/2026\n", "date_order"),
        ("t.csv", "1,2\n3,4\n", "set header"),
        ("t.parquet", "PAR1", "cut off"),
        ("t.log", '# export\n{"a":1,"b":2}\n{"a":3,"b":4}\n', "line 1: malformed JSON"),
        ("t.xlsx", "PK\x03\x04", "workbook"),
    ],
)
def test_a_file_that_cannot_be_read_exactly_is_refused(cli, name, content, message):
    Path(name).write_text(content)
    done = cli("--from", name, "FROM t", status=1)
    assert done.stdout == ""
    assert name in done.stderr
    assert message in done.stderr


def test_options_settle_what_is_ambiguous(cli):
    Path("t.csv").write_text("a;b\n1;1,234\n")
    query = "SELECT t.b, d.b AS c FROM t JOIN d USING (a)"
    options = ("--decimal-separator", ",", "--dimension", "d=t.csv", "--dimension-option", "d.decimal_separator=.")
    assert rows(cli("--from", "t.csv", *options, query)) == [{"b": 1.234, "c": 1234}]
    assert "nowhere.csv" in cli("--from", "nowhere.csv", "SELECT 1", status=1).stderr
    assert "one SELECT" in cli("--from", "t.csv", "DROP TABLE t", status=1).stderr


@pytest.mark.parametrize(
    ("lines", "flags", "want"),
    [
        (["01/02/2026", "13/02/2026"], (), ["2026-02-01", "2026-02-13"]),
        (["1/2/2026 1:05 PM", "2/13/2026 12:00 AM"], (), ["2026-01-02 13:05:00", "2026-02-13 00:00:00"]),
        (["01/02/2026"], ("--date-order", "mdy"), ["2026-01-02"]),
        (["01/02/2026"], ("--type", "v=VARCHAR"), ["01/02/2026"]),
        (["1,234", "1.234,5"], (), [1.234, 1234.5]),
        (["1767261600", "1767261600500"], ("--event-time", "v"), ["2026-01-01 10:00:00", "2026-01-01 10:00:00.5"]),
        (["1767261600.25"], ("--event-time", "v"), ["2026-01-01 10:00:00.25"]),
        (["60"], ("--event-time", "v", "--epoch-unit", "s"), ["1970-01-01 00:01:00"]),
        (["2026-01-01T12:00:00.123456789+02:00"], (), ["2026-01-01 10:00:00.123456789"]),
    ],
)
def test_a_value_that_can_be_read_in_one_way_settles_the_others(cli, lines, flags, want):
    Path("t.csv").write_text("k;v\n" + "".join(f"x;{line}\n" for line in lines))
    assert [row["v"] for row in rows(cli("--from", "t.csv", *flags, "FROM t"))] == want


def test_types_fit_values_far_past_the_sample(cli):
    common = '{"zip":123,"amount":5,"note":null,"tags":[1],"at":{"x":1}}\n'
    last = '{"zip":"007","amount":2.6,"note":4,"tags":[1.5,null],"at":{"x":2,"y":"b"},"new":true}\n'
    Path("t.ndjson").write_text(common * 60_000 + last)
    assert cli("--from", "t.ndjson", "FROM t OFFSET 60000").stdout == last


def test_a_window_over_epoch_numbers_finds_its_time(cli):
    Path("t.ndjson").write_text('{"n":7,"ts":1767261605000}\n')
    query = "SELECT time_bucket(INTERVAL 1 minute, ts) AS m, sum(n) AS n FROM t GROUP BY m"
    assert cli("--from", "t.ndjson", query).stdout == '{"m":"2026-01-01 10:00:00","n":7}\n'


ORDERS = {
    "SELECT n, zone FROM shops JOIN sales ON shop = id": "n",
    "SELECT n, zone FROM (FROM sales LEFT JOIN shops ON shop = id) WHERE n % 3 = 0": "n",
    "WITH j AS MATERIALIZED (FROM sales JOIN shops ON shop = id) SELECT n FROM j WHERE n > (SELECT min(n) FROM j)": "n",
    "SELECT n FROM sales WHERE EXISTS (FROM shops WHERE id = shop AND zone < n)": "n",
    "SELECT n, (SELECT max(zone) FROM shops WHERE id > shop) AS z FROM sales WHERE n < 500": "n",
    "SELECT n, count(*) OVER (PARTITION BY shop) AS c FROM sales": "n",
    "SELECT n, id FROM sales ASOF JOIN shops ON shop >= id": "n",
    "SELECT count(*) AS c, zone FROM sales JOIN shops ON shop = id GROUP BY ALL": "zone",
    "SELECT DISTINCT shop FROM sales": "shop",
    "SELECT shop FROM sales UNION SELECT zone FROM shops": "shop",
}


@pytest.fixture
def shuffled():
    """Keys in no order, and a dimension larger than the stream, so that DuckDB would swap a join's sides."""
    duck = duckdb.connect()
    duck.execute("""CREATE TABLE sales AS SELECT i AS n, (hash(i) % 20000)::BIGINT AS shop FROM range(5000) t(i);
                    CREATE TABLE shops AS SELECT i AS id, i % 97 AS zone FROM range(15000) t(i) ORDER BY hash(i, 1);
                    COPY sales TO 'sales.csv'; COPY shops TO 'shops.json'""")
    return duck


def same_rows(cli, duck, query, ordered_query):
    duck.execute(f"COPY ({ordered_query}) TO 'want.json'")
    done = cli("--from", "sales.csv", "--dimension", "shops=shops.json", query)
    return done.stdout == Path("want.json").read_text() != ""


@pytest.mark.parametrize("query", ORDERS)
def test_rows_keep_the_streams_order_and_groups_are_sorted(cli, shuffled, query):
    assert same_rows(cli, shuffled, query, f"FROM ({query}) ORDER BY {ORDERS[query]}")


def test_limits_ties_and_firsts_follow_the_streams_order(cli, shuffled):
    joined = "SELECT n, zone FROM sales JOIN shops ON shop = id"
    assert same_rows(cli, shuffled, f"{joined} LIMIT 5", f"{joined} ORDER BY n LIMIT 5")
    assert same_rows(cli, shuffled, f"{joined} ORDER BY zone DESC", f"{joined} ORDER BY zone DESC, n")
    firsts = f"SELECT zone, min(n) AS n FROM ({joined}) GROUP BY zone ORDER BY zone"
    assert same_rows(cli, shuffled, f"SELECT zone, first(n) AS n FROM ({joined}) GROUP BY zone", firsts)
    assert same_rows(cli, shuffled, f"SELECT DISTINCT ON (zone) zone, n FROM ({joined})", firsts)


def test_tumble_works_on_a_file(cli):
    Path("clicks.csv").write_text("ts\n2026-01-01 10:00:05\n2026-01-01 10:00:50\n")
    query = "SELECT window_end, count(*) AS n FROM tumble(clicks, ts, '1 minute') GROUP BY ALL"
    assert cli("--from", "clicks.csv", query).stdout == '{"window_end":"2026-01-01 10:01:00","n":2}\n'
