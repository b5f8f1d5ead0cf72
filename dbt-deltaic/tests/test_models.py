"""What is special to this adapter: models that keep their state, and change under their readers."""

from datetime import date, datetime
from pathlib import Path

import pytest
from dbt.tests.util import run_dbt, run_dbt_and_capture, write_file


def model(kind, query, **config):
    return f"{{{{ config(materialized='{kind}', **{config!r}) }}}}\n{query}"


def build(*options):
    """What became of each model."""
    results = run_dbt(["build", *options])
    return {
        each.node.name: each.adapter_response.get("code") for each in results if each.node.resource_type != "operation"
    }


def rows(project, query):
    return project.run_sql(query, fetch="all")


ORDERS = "select id, shop, amount from {{ source('raw', 'orders') }}"
TOTALS = """select region, sum(amount)::int as total
            from {{ ref('orders') }} join {{ ref('regions') }} using (shop) group by all -- a last comment"""


class TestDays:
    @pytest.fixture(scope="class")
    def project_config_update(self):
        return {"on-run-start": "create or replace source raw.orders from 'inbox/'"}

    @pytest.fixture(scope="class")
    def seeds(self):
        return {"shops.csv": "shop,region\n1,north\n2,south\n"}

    @pytest.fixture(scope="class")
    def models(self):
        return {
            "sources.yml": "sources: [{name: raw, schema: raw, tables: [{name: orders}]}]",
            "orders.sql": model("view", ORDERS),
            "regions.sql": model("table", "from {{ ref('shops') }}"),
            "totals.sql": model("materialized_view", TOTALS, options={"p": 1}),
            **{
                f"copy{i}.sql": model("materialized_view", "from {{ ref('totals') }}", options={"p": 1})
                for i in range(4)
            },
        }

    def test_models_keep_their_state_and_change_under_their_readers(self, project):
        def totals():
            return rows(project, "from {schema}.copy3 order by all")

        Path("inbox").mkdir()
        Path("inbox/1.csv").write_text("id,shop,amount\n1,1,5\n2,2,7\n")
        assert set(build().values()) == {"created"}
        assert set(build().values()) == {"unchanged"}

        Path("inbox/2.csv").write_text("id,shop,amount\n3,1,1\n")
        write_file("shop,region\n1,north\n2,west\n", "seeds", "shops.csv")
        done = build()
        assert [done[name] for name in ("orders", "totals", "copy0")] == ["unchanged", "incremental", "incremental"]
        assert totals() == [("north", 6), ("west", 7)]

        for kind in ("materialized_view", "table", "view"):
            write_file(model(kind, ORDERS), "models", "orders.sql")
            done = build()
            assert (done["orders"], done["copy0"], totals()) == ("replaced", "unchanged", [("north", 6), ("west", 7)])

        write_file(model("view", ORDERS.replace("amount", "2 * amount as price")), "models", "orders.sql")
        assert "totals is a plain table" in run_dbt_and_capture(["run", "--select", "orders"])[1]
        assert rows(project, "from {schema}.totals order by all") == [("north", 6), ("west", 7)]
        write_file(model("materialized_view", TOTALS.replace("amount", "price")), "models", "totals.sql")
        assert (build()["totals"], totals()) == ("replaced", [("north", 12), ("west", 14)])

        project.run_sql("create materialized view by_hand as select total from {schema}.totals")
        write_file(model("materialized_view", "select 1 as other"), "models", "totals.sql")
        *_, failed = run_dbt(["run", "--select", "totals"], expect_pass=False)
        assert "by_hand" in failed.message
        assert rows(project, "from {schema}.totals order by all") == [("north", 12), ("west", 14)]


PROPERTIES = """
models:
  - name: keyed
    description: "it's keyed"
    config: {contract: {enforced: true}, persist_docs: {relation: true, columns: true}}
    columns:
      - {name: id, data_type: bigint, description: the key, constraints: [{type: primary_key}]}
unit_tests:
  - {name: ids, model: keyed, given: [{input: ref('events'), rows: [{id: 4}]}], expect: {rows: [{id: 4}]}}
"""
EVENTS = "id,happened,n\n1,2026-01-01 10:00:00,1\n5000000000,2026-01-02 10:00:00,2\n"
BATCHES = {"incremental_strategy": "microbatch", "event_time": "happened", "batch_size": "day", "begin": "2026-01-01"}
FUNCTIONS = """select {{ dateadd('month', 1, "date '2026-01-31'") }}, {{ last_day("date '2026-02-03'", 'quarter') }},
    {{ datediff("'2026-01-03'", "'2026-01-04'", 'week') }}, {{ split_part("'a-b-c'", "'-'", -1) }},
    {{ listagg('n', "'+'", 'order by n desc', 2) }}, {{ listagg('n', "'+'", 'order by n') }},
    {{ safe_cast("'x'", 'int') }} from range(3) r(n)"""


class TestOtherModels:
    @pytest.fixture(scope="class")
    def project_config_update(self):
        return {"seeds": {"+event_time": "happened", "+column_types": {"id": "bigint"}}}

    @pytest.fixture(scope="class")
    def seeds(self):
        return {"events.csv": EVENTS}

    @pytest.fixture(scope="class")
    def models(self):
        events = "from {{ ref('events') }}"
        growing = {"on_schema_change": "sync_all_columns"}
        return {
            "properties.yml": PROPERTIES,
            "keyed.sql": model("table", f"select id {events}", post_hook="create table if not exists hooked (x int)"),
            "merged.sql": model("incremental", events, unique_key="id", incremental_strategy="merge", **growing),
            "replaced.sql": model("incremental", events, unique_key=["id"], **growing),
            "appended.sql": model("incremental", f"select id {events}"),
            "batched.sql": model("incremental", f"select id, happened {events}", **BATCHES),
            "functions.sql": model("materialized_view", FUNCTIONS),
        }

    def test_contracts_strategies_and_functions(self, project):
        days = ["--event-time-start", "2026-01-01", "--event-time-end", "2026-01-03"]
        build(*days)
        write_file("id,happened,note\n1,2026-01-01 11:00:00,new\n", "seeds", "events.csv")
        build(*days)
        for name in ("merged", "replaced"):
            assert rows(project, f"select id, note from {{schema}}.{name} order by id") == [
                (1, "new"),
                (5000000000, None),
            ]
        assert rows(project, "select count(*) from {schema}.appended") == [(3,)]
        assert rows(project, "from {schema}.batched") == [(1, datetime(2026, 1, 1, 11))]
        assert rows(project, "from {schema}.functions") == [
            (datetime(2026, 2, 28), date(2026, 3, 31), 1, "c", "2+1", "0+1+2", None)
        ]
        assert rows(project, "select key from deltaic_objects() where name like '%.keyed'") == [(["id"],)]
        assert rows(project, "select comment from duckdb_tables() where table_name = 'keyed'") == [("it's keyed",)]
        assert rows(project, "from hooked") == []


class TestSourcesWithoutModels:
    @pytest.fixture(scope="class")
    def project_config_update(self):
        return {"on-run-start": "create or replace source raw.orders from 'inbox/' with (on_replace = 'replace')"}

    @pytest.fixture(scope="class")
    def models(self):
        table = "{name: orders, columns: [{name: id, data_tests: [unique]}]}"
        return {"sources.yml": f"sources: [{{name: raw, tables: [{table}]}}]", "staged.sql": model("ephemeral", ORDERS)}

    @pytest.fixture(scope="class")
    def snapshots(self):
        config = "config(strategy='check', unique_key='id', check_cols='all')"
        return {"past.sql": f"{{% snapshot past %}}{{{{ {config} }}}} from {{{{ ref('staged') }}}}{{% endsnapshot %}}"}

    def test_tests_and_snapshots_read_the_new_files(self, project):
        def drop(name, line):
            Path(project.project_root, "inbox").mkdir(exist_ok=True)
            Path(project.project_root, "inbox", name).write_text(f"id,shop,amount\n{line}\n")

        drop("1.csv", "1,1,5")
        run_dbt(["snapshot"])
        drop("2.csv", "1,1,6")
        run_dbt(["test"], expect_pass=False)
        drop("2.csv", "2,1,6")
        run_dbt(["test"])
        drop("3.csv", "3,1,7")
        run_dbt(["snapshot"])
        assert rows(project, "select id from {schema}.past order by id") == [(1,), (2,), (3,)]
