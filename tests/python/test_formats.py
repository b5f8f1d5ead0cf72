"""Files as people and other programs write them, with DuckDB as the oracle where it reads them."""

import gzip
import json
import warnings
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import deltaic
from jobs import append

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def answer(content, query="FROM s", name="s.csv", **options):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return deltaic.query(query, source={"uri": name, **options}).fetchall()


def read(store, query="FROM s"):
    store.refresh()
    return store.sql(query).fetchall()


@pytest.mark.parametrize(
    "content",
    [
        "a,b\n1,2\n,\n3,4\n\n,\n",
        "a\tb\n1\t2\n\t\n3\t4\n",
        "a\n1\n\n3\n\n",
        "a\r\nx\r\n\r\ny\r\n",
        "a,A,a\n1,2,3\n",
        "day,at\n3/14/26,9:30:00\n11/2/69,10:15\n",
        "Account,Main\nPeriod,March\n\nday,item,amount\n2026-03-01,tea,2\n2026-03-02,jam,3\n",
        "Account,Main\nPeriod,March\nday,item,amount\n2026-03-01,tea,2\n2026-03-02,jam,3\n",
        "# export, version 2\n# all shops\nday,item,amount\n2026-03-01,tea,2\n2026-03-02,jam,3\n",
        'id,item\n1,"the \\"big\\" one, red"\n2,"5\\", wide"\n3,"a\\\\b"\n4,"ends \\""\n',
        'id,path,n\n1,"C:\\dir\\",5\n2,"say ""hi""",6\n',
        "id,name\n1,a\0b\n",
    ],
)
def test_a_csv_file_gives_the_rows_of_duckdb(content):
    assert answer(content) == duckdb.sql("FROM 's.csv'").fetchall()


@pytest.mark.parametrize(
    "top",
    [
        "# export, version 2\n",
        "# one, two, three, four\n",
        "Report\n\nBy,me,on,Monday\n\n",
        "Sales,\n,\n",
    ],
)
def test_a_title_may_have_any_width(top):
    with pytest.warns(UserWarning, match="the lines above as a title"):
        assert answer(top + "item,n\ntea,2\njam,3\n", "SELECT sum(n) FROM s") == [(5,)]


def test_no_row_is_taken_for_a_title_or_a_header():
    assert answer("a,b,\nx,y,z\nu,v,w\n") == [("x", "y", "z"), ("u", "v", "w")]
    assert answer("#id,score\na,absent\nb,5\n") == [("a", "absent"), ("b", "5")]
    assert answer("item,2025,2026\ntea,1,2\n") == [("tea", 1, 2)]
    assert answer(",\n1,2\n", header=False) == [(None, None), (1, 2)]
    with pytest.raises(deltaic.InputError, match="line 1 looks like data"):
        answer("tea,2\njam,3\n")


def test_a_skipped_line_decides_no_type():
    assert answer("a,b\n9,2\nend of page\n10,4\n", "SELECT max(a) FROM s", on_error="skip") == [(10,)]


def test_an_empty_row_is_no_record_of_a_source_with_a_key():
    assert answer("id,v\n1,a\n,\n", key="id") == [(1, "a")]


def test_the_end_of_a_line_that_was_read_without_it_is_no_null(store):
    append("s.csv", "n\n1")
    store.sql("CREATE SOURCE s FROM 's.csv' WITH (complete_files = true); REFRESH")
    append("s.csv", "\r\n\n2\n")
    assert read(store) == [(1,), (None,), (2,)]


def test_the_first_escaped_quote_may_come_late(store):
    append("s.csv", 'id,v\n1,"a"\n')
    store.sql("CREATE SOURCE s FROM 's.csv'; REFRESH")
    append("s.csv", '2,"b \\"c\\""\n')
    store.sql("REFRESH; ALTER SOURCE s SET (on_error = 'fail')")
    append("s.csv", '3,"d\\\\"\n')
    assert read(store) == [(1, "a"), (2, 'b "c"'), (3, "d\\")]


def test_bytes_that_are_not_utf8_are_refused_until_their_encoding_is_given():
    text = "id,name\n1,x\n2,Привет\n"
    with pytest.raises(deltaic.InputError, match=r"s\.csv line 3: it is not valid UTF-8; set encoding"):
        answer(text.encode("cp1251"))
    with pytest.raises(deltaic.InputError, match=r"s\.csv line 1: it is not valid UTF-8; set encoding"):
        answer("имя\nx\n".encode("cp1251"))
    with pytest.raises(deltaic.InputError, match=r"s\.csv line 3: it is not valid ascii"):
        answer(text, encoding="ascii")
    with pytest.raises(deltaic.InputError, match="set encoding"):
        answer(text.encode("utf-16le"))
    for saved, given in [
        ("cp1251",) * 2,
        ("utf-16le",) * 2,
        ("utf-16",) * 2,
        ("utf-8-sig", "cp1251"),
        ("utf-16", "cp1251"),
    ]:
        assert answer(text.encode(saved), encoding=given) == [(1, "x"), (2, "Привет")]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_file_goes_on_at_its_place_when_it_is_given_its_encoding(store, pack):
    Path("s.csv").write_bytes(pack("id,v\n1,ééééééé\n2,x\n".encode("latin-1")))
    store.sql("CREATE SOURCE s (id INT, v TEXT) FROM 's.csv' WITH (on_error = 'skip'); REFRESH")
    store.sql("ALTER SOURCE s SET (encoding = 'latin1')")
    with Path("s.csv").open("ab") as file:
        file.write(pack("3,é\n".encode("latin-1")))
    assert read(store) == [(2, "x"), (3, "é")]


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        *(
            (cell, date(2026, 1, 5))
            for cell in ["5 Jan 2026", "05-JAN-26", "January 5, 2026", "2026-Jan-05", "05.01.26"]
        ),
        ("Monday, January 5, 2026 1:05 pm", datetime(2026, 1, 5, 13, 5)),
        ("1/25/26 9:30", datetime(2026, 1, 25, 9, 30)),
        ("9:30 PM", time(21, 30)),
        ("1.234.567", 1234567),
        ("\u22121\u00a0234,5", -1234.5),
        ("1'500", 1500),
        ("123 456 789", "123 456 789"),
        ("12,34,567.5", 1234567.5),
        *((cell, cell) for cell in ["1.2.26", "192.168.100.200", "May", "5 Mayors 2026", "31 Feb 2026", "25:00"]),
    ],
)
def test_a_cell_is_read_as_a_person_would(cell, value):
    assert answer(f"k;v\nx;{cell}\n") == [("x", value)]


@pytest.mark.parametrize(("order", "day"), [("dmy", date(2001, 2, 26)), ("ymd", date(2026, 2, 1))])
def test_a_short_year_that_may_be_first_or_last_needs_the_order(order, day):
    with pytest.raises(deltaic.InputError, match="set date_order"):
        answer("v\n26-02-01\n")
    assert answer("v\n26-02-01\n", date_order=order) == [(day,)]


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ('k,n\n2.5,7\n3,"1,500"\n', {}),
        ('k,n\n"1,234,567",7\n3,"1,500"\n', {}),
        ('k,n\na,7\nb,"1,500"\n', {"decimal_separator": "."}),
        ("k;n\na;7\nb;1.500\n", {"decimal_separator": ","}),
        ("k;n\n2,5;7\n3;1.500\n", {}),
        ("k\tn\n2,5\t7\n3\t1.500\n", {}),
        ("k;n\n2.5;7\n3;1,500\n", {}),
    ],
)
def test_thousands_are_read_once_the_separator_is_known(content, options):
    assert answer(content, "SELECT max(n), typeof(max(n)) FROM s", **options) == [(1500, "BIGINT")]


def test_a_comma_that_may_mark_thousands_or_a_fraction_is_not_guessed(store):
    content = 'k,n\na,"9,500"\nb,"12,000"\n'
    with pytest.warns(UserWarning, match="n is read as text.*set decimal_separator to '.' or ','"):
        assert answer(content, "SELECT n FROM s") == [("9,500",), ("12,000",)]
    assert answer(content, "SELECT n FROM s", decimal_separator=",") == [(9.5,), (12,)]
    append("later.csv", "k,n\na,7\n")
    store.sql("CREATE SOURCE s FROM 'later.csv' WITH (on_error = 'skip'); REFRESH")
    append("later.csv", 'b,"9,500"\n')
    with pytest.raises(deltaic.InputError, match=r"line 3: 9,500 in n .* set decimal_separator"):
        store.refresh()
    store.sql("ALTER SOURCE s SET (decimal_separator = '.')")
    assert read(store, "SELECT n FROM s") == [(7,), (9500,)]


def test_a_separator_is_no_longer_known_once_the_other_shows(store):
    append("s.csv", "k;n\na;2.5\n")
    store.sql("CREATE SOURCE s FROM 's.csv'; REFRESH")
    append("s.csv", "b;2,5\nc;1,500\n")
    with pytest.raises(deltaic.InputError, match=r"line 4: 1,500 in n .* set decimal_separator"):
        store.refresh()


@pytest.mark.parametrize(
    ("cell", "value"),
    [("$4.75", "4.75"), ("-$1,204.75", "-1204.75"), ("(12.50)", "-12.5"), ("12.50-", "-12.5"), ("1 500 €", "1500")],
)
def test_amounts_stay_text_with_a_word_until_they_are_given_a_type(cell, value):
    with pytest.warns(UserWarning, match=r"column v is read as text.*DECIMAL"):
        assert answer(f'k,v\nx,"{cell}"\n') == [("x", cell)]
    assert answer(f'k,v\nx,"{cell}"\n', **{"type.v": "DECIMAL(18, 2)"}) == [("x", Decimal(value))]


@pytest.mark.parametrize("marker", ["NA", "\\N", "NULL", "#N/A"])
def test_a_marker_is_null_where_the_column_is_not_text(store, marker):
    content = f"kg,day,name\n9.5,2026-01-02,a\n{marker},{marker},{marker}\n10.5,2026-01-03,\n"
    want = [(9.5, date(2026, 1, 2), "a"), (None, None, marker), (10.5, date(2026, 1, 3), None)]
    assert answer(content) == want
    store.sql("CREATE SOURCE s (kg DOUBLE, day DATE, name TEXT) FROM 's.csv'")
    assert read(store) == want
    assert answer(content, nullstr=marker) == duckdb.sql(f"FROM read_csv('s.csv', nullstr = '{marker}')").fetchall()


def test_a_column_of_nothing_but_na_keeps_it():
    with pytest.warns(UserWarning, match=r"holds only 'NA'.*nullstr"):
        assert answer("region,n\nNA,1\n") == [("NA", 1)]


def test_keys_that_differ_only_in_case_are_both_read(store):
    content = '{"e":"trade","E":5}\n{"E":6}\n{"E":7,"e":"quote"}\n'
    assert answer(content, "SELECT e, E_1 FROM s", "s.ndjson") == duckdb.sql("FROM 's.ndjson'").fetchall()
    store.sql("CREATE SOURCE s FROM 's.ndjson'; CREATE SOURCE listed (E BIGINT) FROM 's.ndjson'; REFRESH")
    append("s.ndjson", {"E": 8, "o": {"p": 1, "P": "x"}})
    assert read(store, "FROM s OFFSET 3") == [(None, 8, {"p": 1, "P_1": "x"})]
    assert read(store, "FROM listed") == [(5,), (6,), (7,), (8,)]


def test_a_null_among_json_values_is_written_as_json(cli):
    records = [{"v": [{"a": 1}, None, "x"], "o": {"w": [1, None, [2]]}, "l": [[1, None, {}]]}, dict.fromkeys("vol")]
    append("s.ndjson", *records)
    assert [json.loads(line) for line in cli("--from", "s.ndjson", "FROM s").stdout.splitlines()] == records
    query = "SELECT ['1'::JSON, NULL]::JSON[2] AS a, MAP {'k': [NULL::JSON]} AS m"
    duckdb.sql(f"COPY ({query}) TO 'want.json'")
    assert cli("sql", "--format", "ndjson", query).stdout == Path("want.json").read_text()


@pytest.mark.parametrize(
    "content", ["[1, 2]\n", '[["a", 1], ["b", 2]]\n', "[[]]\n", '["x]"]', '[{"a": 1}, [{"a": 2}]]']
)
def test_an_array_of_anything_but_objects_is_refused_for_that(content):
    with pytest.raises(deltaic.InputError, match=r"line 1: .*must be an object"):
        answer(content, name="s.json")


@pytest.mark.parametrize("form", ["parquet", "csv", "json"])
def test_the_folders_of_partitions_are_columns(store, form):
    rows = """FROM (VALUES (1, 'a b/c', 9, DATE '2026-01-02'), (2, 'NA', 10, NULL), (3, NULL, 10, NULL))
              t(n, region, k, day)"""
    duckdb.sql(f"COPY ({rows}) TO 'sales' (FORMAT {form}, PARTITION_BY (region, k, day))")
    for uri in ("sales", f"sales/*/*/*/*.{form}", "sales/region=NA"):
        want = duckdb.sql(f"FROM '{uri if '*' in uri else f'{uri}/**/*.{form}'}' ORDER BY n")
        store.sql(f"DROP SOURCE IF EXISTS s; CREATE SOURCE s FROM '{uri}'")
        assert (read(store, "FROM s ORDER BY n"), store.sql("FROM s").columns) == (want.fetchall(), want.columns)
    store.sql("CREATE SOURCE listed (k INT, n INT) FROM 'sales'")
    assert read(store, "FROM listed ORDER BY n") == [(9, 1), (10, 2), (10, 3)]


def test_a_folder_overrides_its_files_and_counts_only_near_the_source(store):
    for month in ("12", "01"):
        Path(f"env=test/in/month={month}").mkdir(parents=True)
        append(f"env=test/in/month={month}/a.csv", "month,n\n5,1\n")
        store.sql("CREATE SOURCE IF NOT EXISTS s FROM 'env=test/in'; REFRESH")
    assert read(store) == [(12, 1), (1, 1)]


@pytest.mark.parametrize(
    ("listed", "message"),
    [("amuont INT", "amuont.*has amount"), ("userid INT", "userid.*has user_id"), ("o STRUCT(citty TEXT)", "o.citty")],
)
def test_a_misspelt_listed_column_is_refused(store, listed, message):
    append("s.ndjson", {"amount": 1, "user_id": 2, "o": {"city": "x"}})
    with pytest.raises(deltaic.InputError, match=message):
        store.sql(f"CREATE SOURCE s ({listed}) FROM 's.ndjson'; REFRESH")
    store.sql("ALTER SOURCE s SET (new_columns = 'ignore')")
    assert len(read(store)) == 1


def test_a_listed_column_may_be_rare(store):
    append("s.ndjson", {"name": None, "line1": "a"})
    store.sql("CREATE SOURCE s (name TEXT, line2 TEXT, other INT) FROM 's.ndjson'; REFRESH")
    append("s.ndjson", {"names": ["x"]})
    assert read(store) == [(None, None, None)] * 2


@pytest.mark.parametrize(
    ("first", "later", "kind"),
    [
        (None, [9, 10], "BIGINT"),
        (None, ["2026-01-02"], "DATE"),
        (None, ["text", "9"], "VARCHAR"),
        (None, [{"x": 5}], "STRUCT(x BIGINT)"),
        (None, [[1.5]], "DOUBLE[]"),
        ([], [[9, 10]], "BIGINT[]"),
        ([None], [[{"x": True}]], "STRUCT(x BOOLEAN)[]"),
        ({"a": "x", "b": None}, [{"a": "y", "b": 9}], "STRUCT(a VARCHAR, b BIGINT)"),
        (
            {"a": None, "b": None},
            [{"a": {"c": None}, "b": None}, {"a": {"c": 1}, "b": [2]}],
            "STRUCT(a STRUCT(c BIGINT), b BIGINT[])",
        ),
    ],
)
def test_what_has_only_been_null_takes_its_first_type(first, later, kind):
    append("s.ndjson", {"v": first})
    with deltaic.open("store") as store:
        store.sql("CREATE SOURCE s FROM 's.ndjson'; CREATE MATERIALIZED VIEW m AS SELECT max(v) FROM s; REFRESH")
    for value in later:
        append("s.ndjson", {"v": value})
        with deltaic.open("store") as store:
            rows, greatest, types = read(store), read(store, "FROM m"), store.sql("FROM s").types
    fresh = duckdb.sql(f"FROM read_json('s.ndjson', columns = {{v: '{kind}'}})")
    assert (types, rows, greatest) == ([kind], fresh.fetchall(), fresh.max("v").fetchall())


def test_a_column_whose_first_value_was_text_stays_text(store):
    append("s.csv", "a,b\n")
    store.sql("CREATE SOURCE s FROM 's.csv' WITH (complete_files = true); REFRESH")
    for line in ("x,\\N\n", "7,9\n", "8,10\n"):
        append("s.csv", line)
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            store.refresh()
    assert read(store) == [("x", None), ("7", 9), ("8", 10)]


def test_a_parquet_column_of_nulls_takes_its_first_type(store):
    Path("in").mkdir()
    for number, values in enumerate([[None], [9, 10]]):
        pq.write_table(pa.table({"v": values}), f"in/{number}.parquet")
        store.sql("CREATE SOURCE IF NOT EXISTS s FROM 'in'; REFRESH")
    assert read(store, "SELECT max(v) FROM s") == [(10,)]
