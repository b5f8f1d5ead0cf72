"""The builder's methods and outputs."""

from datetime import timedelta

import ibis
import pytest

import deltaic
from deltaic import acc, agg


@pytest.fixture
def shop(store):
    store.sql("""
        CREATE TABLE orders (order_id INTEGER PRIMARY KEY, product_id INTEGER, quantity INTEGER);
        CREATE TABLE product (product_id INTEGER PRIMARY KEY, category VARCHAR, price INTEGER);
        CREATE TABLE tax (category VARCHAR, rate INTEGER);
        INSERT INTO orders VALUES (1, 1, 2), (2, 1, 1), (3, 2, 5), (4, 9, 1);
        INSERT INTO product VALUES (1, 'a', 10), (2, 'b', 20), (3, 'b', 30);
        INSERT INTO tax VALUES ('a', 7), ('b', 19)""")
    return store


def rows(store, table, columns="*"):
    return store.sql(f"SELECT {columns} FROM {table} ORDER BY ALL").fetchall()


def answer(store, builder):
    return rows(store, f"({builder.to_sql()})")


def joined(store, how="inner"):
    return store.trickle("orders", p=1).alias("o").join(store.trickle("product", p=1).alias("p"), "product_id", how)


def amounts(store):
    return joined(store).select("o.order_id, p.category, o.quantity * p.price AS amount")


def last_refresh(store, name):
    return store.sql("SELECT strategy, rows_in FROM deltaic_history() WHERE name = ?", [name]).fetchall()[-1]


def test_the_bare_output_has_each_key_once(shop):
    assert list(joined(shop).schema()) == ["order_id", "product_id", "quantity", "category", "price"]
    assert list(joined(shop, "semi").schema()) == ["order_id", "product_id", "quantity"]
    keys = (
        joined(shop, "full").select("product_id, o.product_id AS l, p.product_id AS r").filter("l IS DISTINCT FROM r")
    )
    assert answer(shop, keys) == [(3, None, 3), (9, 9, None)]


def test_sources_go_by_number_or_alias_and_keys_by_name_list_or_dict(shop):
    orders, product, tax = (shop.trickle(name) for name in ("orders", "product", "tax"))
    snowflake = orders.join(product, on=["product_id"]).join(tax, on={"s1.category": "category"})
    bushy = orders.join(product.join(tax.alias("t"), on="category"), on="product_id")
    want = [(1, 7), (2, 7), (3, 19)]
    assert answer(shop, snowflake.select("s0.order_id, s2.rate")) == want
    assert answer(shop, bushy.select("s0.order_id, s2.rate")) == answer(shop, bushy.select("order_id, t.rate")) == want
    renamed = orders.join(product, on={"quantity": "product_id"}).select("order_id, s1.* EXCLUDE (category)")
    assert answer(shop, renamed) == [(1, 2, 20), (2, 1, 10), (4, 1, 10)]


def test_mutate_is_parallel_and_a_filter_sees_what_came_before(shop):
    chain = (
        joined(shop)
        .filter("quantity < 5")
        .mutate(line="o.order_id || '-' || o.product_id", quantity="price", price="quantity")
        .mutate(total="quantity * price", sold="o.quantity")
        .filter("total >= 20")
    )
    assert list(chain.schema())[:5] == ["order_id", "product_id", "quantity", "category", "price"]
    chain.merge("lines", pk="line")
    assert rows(shop, "lines") == [(1, 1, 10, "a", 2, "1-1", 20, 2)]


def test_expressions_keep_their_meaning(shop):
    shop.sql("""CREATE TABLE "odd one" AS SELECT 1 AS "a b", {'x': 2} AS s, [1, 2] AS l, '{"k": 3}'::JSON AS j""")
    chain = (
        shop.trickle("odd one")
        .mutate(x='"a b" + 1 -- a comment', field="s.x + s0.s.x")
        .select("-x * 2 AS neg, field, list_transform(l, lambda x: x + field) AS mapped, (j -> 'k')::INTEGER AS k")
    )
    assert answer(shop, chain) == [(-4, 4, [5, 6], 3)]
    for _ in range(30):
        chain = chain.mutate(field="field + field - field")
    assert len(chain.to_sql()) < 100_000


def test_the_aggregate_follows_changes_and_says_so(shop):
    def run():
        return amounts(shop).aggregate(by="category", total=agg.sum("amount"), top=agg.max("price")).merge("revenue")

    assert run().was_changed()
    assert not run().was_changed()
    shop.sql("INSERT INTO orders VALUES (5, 8, 1)")
    assert not run().was_changed()
    version = shop.version
    shop.sql("UPDATE product SET price = 21 WHERE product_id = 2")
    assert run().was_changed()
    assert last_refresh(shop, "revenue")[0] == "incremental"
    assert sorted(shop.read_delta("revenue", since=version).zset.fetchall()) == [("b", 100, 20, -1), ("b", 105, 21, 1)]


def test_outputs_chain_and_any_method_may_follow_sql(shop):
    priced = amounts(shop).merge("sales.priced", pk="order_id")
    totals = priced.alias("pl").sql("WITH t AS (FROM pl) SELECT category, median(amount) AS m FROM t GROUP BY ALL;")
    taxed = totals.join(shop.trickle("tax"), on="category").filter("m > 15").merge("taxed", pk="category")
    assert (rows(shop, "taxed"), taxed.count(), priced.count()) == ([("b", 100.0, 19)], 1, 3)
    shop.sql("DELETE FROM orders WHERE order_id = 2; REFRESH")
    assert rows(shop, "taxed") == [("a", 20.0, 7), ("b", 100.0, 19)]


def test_sql_may_use_the_name_of_the_table_that_it_reads(shop):
    chain = shop.trickle("orders").filter("quantity > 1").alias("orders").sql("SELECT count(*) FROM orders")
    assert answer(shop, chain) == [(2,)]


def test_a_chain_is_checked_against_the_tables_as_they_are_now(shop):
    assert amounts(shop).schema()["amount"] == "INTEGER"
    shop.sql("ALTER TABLE product ALTER price TYPE DOUBLE")
    assert amounts(shop).schema()["amount"] == "DOUBLE"


def test_a_mistake_spares_an_open_transaction_and_a_failure_undoes_it(shop):
    with shop.transaction():
        with pytest.raises(deltaic.QueryError):
            joined(shop).filter("category + 1")
        amounts(shop).merge("kept", pk="order_id")
    with pytest.raises(ZeroDivisionError), shop.transaction():
        shop.write_table("tax", {"category": ["a"], "rate": [0]})
        amounts(shop).merge("lost", pk="order_id")
        raise ZeroDivisionError
    assert rows(shop, "deltaic_objects()", "name, rows") == [("kept", 3), ("orders", 4), ("product", 3), ("tax", 2)]


def test_sql_takes_ibis(shop):
    table = ibis.table(amounts(shop).to_ibis_schema(), name="pl")
    totals = table.group_by("category").aggregate(total=table.amount.sum())
    amounts(shop).alias("pl").sql(totals).merge("totals", pk="category")
    assert rows(shop, "totals") == [("a", 30), ("b", 100)]


@pytest.mark.parametrize("flags", [{"ivm": False}, {"key_filter": False}, {"retain_t": timedelta(days=1)}])
def test_flags_change_no_answer(shop, flags):
    amounts(shop).merge("priced", pk="order_id", **flags)
    shop.sql("DELETE FROM product WHERE product_id = 1")
    amounts(shop).merge("priced", pk="order_id", **flags)
    assert rows(shop, "priced") == [(3, "b", 100)]
    assert (last_refresh(shop, "priced")[0] == "incremental") == flags.get("ivm", True)


def test_p_rebuilds_past_its_share_of_that_source(shop):
    chain = shop.trickle("orders", p=0.3).join(shop.trickle("product", p=1), "product_id")

    def strategy_after(statement):
        shop.sql(statement)
        chain.merge("j", pk="order_id")
        return last_refresh(shop, "j")[0]

    shop.sql("INSERT INTO orders SELECT i, 1, 1 FROM range(10, 100) t(i)")
    chain.merge("j", pk="order_id")
    assert strategy_after("UPDATE product SET price = price + 1") == "incremental"
    assert strategy_after("UPDATE orders SET quantity = 9") == "full"


def test_retention_bounds_the_outputs_history(shop):
    first = None
    for price in range(5):
        shop.sql("UPDATE product SET price = ?", [price])
        amounts(shop).merge("priced", pk="order_id", retain_n=1)
        first = first or shop.version
    shop.sql("CALL compact()")
    assert shop.read_delta("priced", since=first).is_full


MISTAKES = {
    "there is no column nope": lambda s: joined(s).filter("nope > 1"),
    "category is ambiguous; write p.category or s2.category": lambda s: (
        joined(s).join(s.trickle("tax"), on={"price": "rate"}).join(s.trickle("tax"), on="category")
    ),
    "two output columns are named category": lambda s: (
        joined(s).join(s.trickle("tax"), on={"price": "rate"}).merge("out", pk="order_id")
    ),
    "random": lambda s: joined(s).mutate(luck="random()"),
    "now": lambda s: joined(s).filter("now() > '2020-01-01'"),
    "current_date": lambda s: joined(s).select("order_id, current_date AS today"),
    "uuid": lambda s: joined(s).alias("j").sql("SELECT uuid() FROM j"),
    "needs pk": lambda s: joined(s).merge("out"),
    "no output column id": lambda s: joined(s).merge("out", pk="id"),
    r"use \.aggregate": lambda s: joined(s).select("count(*)"),
    r"use \.sql": lambda s: joined(s).mutate(n="row_number() OVER ()"),
    r"\.alias": lambda s: joined(s).sql("FROM j"),
    r"\.along": lambda s: joined(s).accumulate(n=acc.count()),
    "cannot parse": lambda s: joined(s).filter("true); DROP TABLE tax; --"),
    "both sides have the alias p": lambda s: joined(s).join(s.trickle("tax").alias("p"), on="category"),
    "how must be": lambda s: joined(s, "outer"),
    "metric of deltaic.agg": lambda s: joined(s).aggregate(n="count(*)"),
    "sum": lambda s: joined(s).aggregate(n=agg.sum("category")),
    "nowhere": lambda s: s.trickle("nowhere"),
    "between 0 and 1": lambda s: s.trickle("orders", p=2),
    "another store": lambda s: joined(s).join(deltaic.open().trickle("pg_catalog.pg_am"), on="oid"),
    "was_changed": lambda s: joined(s).was_changed(),
    "orders": lambda s: s.trickle("product").merge("orders", pk="product_id"),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_raises_when_the_chain_is_built(shop, message):
    version = shop.version
    with pytest.raises(deltaic.QueryError, match=message):
        MISTAKES[message](shop)
    assert shop.version == version


def test_the_outputs_key_is_enforced(shop):
    with pytest.raises(deltaic.ConflictError, match="category"):
        amounts(shop).merge("out", pk="category")
    amounts(shop).merge("out", pk="amount")
    shop.sql("INSERT INTO orders VALUES (5, 2, 1)")
    with pytest.raises(deltaic.ConflictError, match="20"):
        shop.refresh()
    shop.sql("UPDATE orders SET quantity = 2 WHERE order_id = 5; REFRESH")
    assert rows(shop, "out", "amount") == [(10,), (20,), (40,), (100,)]
    with pytest.raises(deltaic.ConflictError, match="category"):
        amounts(shop).merge("out", pk="category")
    amounts(shop).merge("out", pk=("order_id", "category"))
    shop.sql("INSERT INTO orders VALUES (6, 2, 1); REFRESH; CALL verify()")
    assert shop.trickle("out").count() == 5


def test_a_changed_definition_mixes_no_old_rows_with_new(shop):
    amounts(shop).merge("priced", pk="order_id")
    shop.sql("INSERT INTO orders VALUES (5, 1, 1)")
    assert amounts(shop).mutate(amount="-amount").merge("priced", pk="order_id").was_changed()
    assert rows(shop, "priced", "amount") == [(-100,), (-20,), (-10,), (-10,)]


def test_a_view_left_out_of_a_run_misses_nothing_and_sees_plain_inserts(shop):
    amounts(shop).merge("priced", pk="order_id")
    shop.append_table("orders", {"order_id": [5], "product_id": [1], "quantity": [3]})
    shop.sql("INSERT INTO orders VALUES (6, 2, 1)")
    amounts(shop).merge("priced", pk="order_id")
    assert rows(shop, "priced", "order_id") == [(1,), (2,), (3,), (5,), (6,)]


def test_a_new_source_column_breaks_nothing(shop):
    def run():
        amounts(shop).merge("priced", pk="order_id")
        amounts(shop).append("log", pk="order_id")
        joined(shop).merge("everything", pk="order_id")
        joined(shop).append("all_logged", pk="order_id")

    run()
    shop.append_table("orders", shop.sql("SELECT 5 AS order_id, 1 AS product_id, 3 AS quantity, 'gift' AS note"))
    run()
    assert last_refresh(shop, "priced")[0] == "incremental"
    assert rows(shop, "log") == rows(shop, "priced")
    for name in ("everything", "all_logged"):
        assert rows(shop, name, "order_id, note") == [(1, None), (2, None), (3, None), (5, "gift")]
    shop.append_table("orders", {"order_id": [6], "product_id": [1], "quantity": [2**40], "note": ["wider"]})
    run()
    assert rows(shop, "log") == rows(shop, "priced")


def test_append_refuses_a_change_to_the_past_until_it_is_undone(shop):
    amounts(shop).append("log", pk="order_id")
    for change, undo in [
        ("UPDATE product SET price = 11 WHERE price = 10", "UPDATE product SET price = 10 WHERE price = 11"),
        ("DELETE FROM orders WHERE order_id = 1", "INSERT INTO orders VALUES (1, 1, 2)"),
    ]:
        shop.sql(change)
        with pytest.raises(deltaic.ConflictError, match="log"):
            amounts(shop).append("log", pk="order_id")
        shop.sql(undo)
        assert not amounts(shop).append("log", pk="order_id").was_changed()
    with pytest.raises(deltaic.Error, match="never rebuilt"):
        shop.refresh("log", full=True)


@pytest.mark.parametrize("ivm", [True, False])
def test_append_can_drop_conflicts_and_keeps_them_in_rejects(shop, ivm):
    def run():
        return amounts(shop).append("log", pk="order_id", fail_on_conflict=False, ivm=ivm).was_changed()

    run()
    shop.sql("UPDATE product SET price = 99 WHERE product_id = 2; INSERT INTO orders VALUES (5, 2, 1)")
    assert run()
    assert rows(shop, "log", "order_id, amount") == [(1, 20), (2, 10), (3, 100), (5, 99)]
    dropped = rows(shop, "rejects('log')", "record ->> 'amount', record ->> '_weight'")
    assert dropped == [("100", "-1"), ("495", "1")]
    assert [name for (name,) in rows(shop, "deltaic_objects()", "name")] == ["log", "orders", "product", "tax"]
    shop.sql("CALL compact(); CALL verify(); DROP MATERIALIZED VIEW log")
    run()
    assert rows(shop, "rejects('log')") == []


def test_enrich_once_reads_no_old_row(shop):
    def run():
        return amounts(shop).append("log", pk="order_id", fail_on_conflict=False, log_drops=False).was_changed()

    run()
    shop.sql("UPDATE product SET price = price + 1; INSERT INTO product VALUES (9, 'late', 1)")
    assert not run()
    shop.sql("INSERT INTO orders VALUES (5, 1, 1); UPDATE orders SET quantity = 7 WHERE order_id = 1")
    assert run()
    assert rows(shop, "log", "order_id, amount") == [(1, 20), (2, 10), (3, 100), (5, 11)]
    assert rows(shop, "rejects('log')") == []
    shop.close()
    with deltaic.open("store") as again:
        again.sql("INSERT INTO orders VALUES (6, 9, 3); REFRESH; CALL compact(); CALL verify()")
        assert rows(again, "log")[-1] == (6, "late", 3)


def test_append_holds_its_inputs_history_whatever_their_retention(shop):
    shop.sql("ALTER TABLE orders SET (retain_n = 1)")
    amounts(shop).append("log", fail_on_conflict=False)
    for order in range(5, 10):
        shop.sql("INSERT INTO orders VALUES (?, 1, 1); ", [order])
    shop.sql("CALL compact()")
    amounts(shop).append("log", fail_on_conflict=False)
    assert last_refresh(shop, "log") == ("incremental", 5)
    assert shop.trickle("log").count() == 8


def test_scan_calls_its_function_once_for_a_new_row(store):
    seen = []

    def count(state, row):
        seen.append(row["n"])
        return state + 1, state + 1

    def run(first, end):
        store.append_table("numbers", store.sql(f"SELECT range AS n FROM range({first}, {end})"), pk="n")
        store.trickle("numbers").along("n").accumulate(c=acc.scan(count, 0, "INTEGER")).append("counted", pk="n")

    run(0, 40)
    run(40, 41)
    assert seen == list(range(41))
    assert store.sql("SELECT c FROM counted WHERE n = 40").fetchall() == [(41,)]
