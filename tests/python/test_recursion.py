"""`WITH RECURSIVE` in a view, against DuckDB."""

import random
import threading

import pytest

import deltaic
from oracle import records

REACH = "WITH RECURSIVE r(n) AS (FROM roots UNION SELECT b FROM r JOIN edges ON a = n) FROM r"
OVER_GRAPHS = {
    "reach": REACH,
    "closure": """WITH RECURSIVE r(x, y) AS (SELECT a, b FROM edges UNION SELECT x, b FROM r JOIN edges ON a = y)
                  SELECT x, count(*) AS n, max(y) AS most FROM r GROUP BY x""",
    "distances": """WITH RECURSIVE r(n, d) AS (SELECT n, 0 FROM roots UNION SELECT b, d + 1 FROM r, edges
                    WHERE a = n AND d < 9) SELECT n, min(d) AS d FROM r GROUP BY n""",
    "walks": """WITH RECURSIVE r(n, d) AS (SELECT n, 0 FROM roots UNION ALL SELECT b, d + 1 FROM r JOIN edges ON a = n
                WHERE d < 5) SELECT d, count(*) AS walks FROM r GROUP BY d""",
    "paths": """WITH RECURSIVE r(n, path) AS (SELECT n, [n] FROM roots UNION ALL SELECT b, path || [b]
                FROM r JOIN edges ON a = n WHERE NOT list_contains(path, b) AND len(path) < 5) FROM r""",
    "by_in": "WITH RECURSIVE r(n) AS (FROM roots UNION SELECT b FROM edges WHERE a IN (FROM r)) FROM r",
    "squared": """WITH RECURSIVE r(x, y) AS (SELECT a, b FROM edges UNION
                  SELECT p.x, q.y FROM r p JOIN r q ON p.y = q.x) FROM r""",
    "blocked": """WITH RECURSIVE r(n) AS (FROM roots UNION SELECT b FROM r JOIN edges ON a = n
                  WHERE NOT EXISTS (FROM roots WHERE roots.n = b + 1)) FROM r""",
    "least_step": """WITH RECURSIVE r(n) AS (FROM roots UNION SELECT min(b) FROM r JOIN edges ON a = n GROUP BY a % 3)
                     FROM r""",
    "unreached": f"SELECT DISTINCT b FROM edges WHERE b NOT IN ({REACH})",
    "nested": f"""WITH RECURSIVE up(n) AS (({REACH}) UNION SELECT a FROM up JOIN edges ON b = n AND a IN ({REACH}))
                  SELECT count(*) AS c FROM up x JOIN up y ON x.n = y.n + 1""",
    "correlated": """SELECT n, (WITH RECURSIVE r(m) AS (SELECT n UNION SELECT b FROM r JOIN edges ON a = m)
                     SELECT count(*) FROM r) AS c FROM roots""",
}


@pytest.mark.parametrize("seed", range(3))
def test_random_graphs_with_cycles_and_deletes(twin, seed):
    rng = random.Random(seed)

    def edges(count):
        return "INSERT INTO edges VALUES " + ", ".join(
            str((rng.randrange(25), rng.randrange(25))) for _ in range(count)
        )

    twin.run("CREATE TABLE edges (a INT, b INT)", "CREATE TABLE roots AS SELECT 0 AS n UNION SELECT 7", edges(40))
    for name, query in OVER_GRAPHS.items():
        twin.view(name, query)
    sizes = dict.fromkeys(OVER_GRAPHS, 0)
    for step in range(8):
        root = rng.choice(["INSERT INTO roots VALUES ({})", "UPDATE roots SET n = (n + {}) % 25"])
        changes = [edges(5), f"DELETE FROM edges WHERE (a * 3 + b) % 9 = {rng.randrange(9)}"]
        changes += [root.format(rng.randrange(25)), f"UPDATE edges SET a = b, b = a WHERE a % 7 = {step % 7}"]
        twin.run(*rng.sample(changes, 2), edges(1))
        if step == 4:
            twin.reopen()
        assert {report.strategy for report in twin.store.refresh()} == {"incremental"}
        for name in OVER_GRAPHS:
            sizes[name] += len(twin.check(name))
    assert all(sizes.values()), sizes
    twin.store.sql("CALL verify()")


def test_a_cycle_does_not_hold_itself_up(twin):
    twin.run(
        "CREATE TABLE roots AS SELECT 0 AS n",
        "CREATE TABLE edges AS FROM (VALUES (0, 1), (1, 2), (2, 3), (3, 1), (0, 4), (4, 5), (5, 3)) e(a, b)",
    )
    twin.view("v", REACH)
    for change, count, changed in [("a = 0 AND b = 1", 6, 0), ("a = 4", 2, 4)]:
        twin.run(f"DELETE FROM edges WHERE {change}")
        (report,) = twin.store.refresh()
        assert (report.strategy, report.rows_out, len(twin.check("v"))) == ("incremental", changed, count)


def test_an_edge_that_turns_round_makes_no_cycle_in_passing(twin):
    twin.run("CREATE TABLE roots AS SELECT 1 AS n", "CREATE TABLE edges AS SELECT 1 AS a, 2 AS b")
    twin.view("v", REACH.replace("UNION", "UNION ALL"))
    twin.run("UPDATE edges SET a = b, b = a", "UPDATE roots SET n = 2")
    assert (twin.refresh("v"), len(twin.check("v"))) == ("incremental", 2)


def test_a_long_chain_is_cut_and_mended(twin):
    twin.run(
        "CREATE TABLE roots AS SELECT 0::BIGINT AS n", "CREATE TABLE edges AS SELECT i a, i + 1 b FROM range(1500) t(i)"
    )
    twin.view("v", REACH)
    for change, count in [("DELETE FROM edges WHERE a = 700", 701), ("INSERT INTO edges VALUES (3, 900)", 1302)]:
        twin.run(change)
        assert (twin.refresh("v"), len(twin.check("v"))) == ("incremental", count)


@pytest.mark.parametrize(
    ("cte", "why"),
    [
        ("r(n, d) USING KEY (n) AS (SELECT 0, 0 UNION ALL SELECT b, d + 1 FROM r JOIN edges ON a = n)", "USING KEY"),
        ("r(n) AS (SELECT 0 UNION SELECT max(b) FROM r JOIN edges ON a = n)", "without a key"),
        ("r(n) AS (SELECT 0 UNION SELECT b FROM edges WHERE a NOT IN (FROM r))", "has a match"),
        ("r(n) AS (SELECT 0 UNION (SELECT a FROM edges UNION ALL SELECT n // 2 FROM r))", "a branch"),
    ],
)
def test_what_cannot_go_by_level_is_recomputed_and_says_why(twin, cte, why):
    twin.run("CREATE TABLE edges AS FROM (VALUES (0, 1), (1, 2), (5, 6)) e(a, b)")
    with pytest.warns(UserWarning, match=why):
        twin.view("v", f"WITH RECURSIVE {cte} FROM r")
    twin.run("INSERT INTO edges VALUES (2, 5)")
    assert twin.refresh("v") == "partial" and twin.check("v")
    assert why in records(twin.store.sql("EXPLAIN INCREMENTAL v"))[0]["reasons"]


def test_a_recursion_that_does_not_end_meets_a_limit_and_loses_nothing(store):
    store.sql(f"""CREATE TABLE roots AS SELECT 0 AS n; CREATE TABLE edges AS SELECT 0 AS a, 1 AS b;
                  CREATE MATERIALIZED VIEW v WITH (p = 1) AS {REACH.replace("UNION", "UNION ALL")};
                  INSERT INTO edges VALUES (1, 0), (1, 0)""")
    with pytest.raises(deltaic.QueryError, match="the recursive CTE r gives one row more than 2147483648 times"):
        store.sql("CREATE MATERIALIZED VIEW c AS SELECT count(*) FROM (" + REACH.replace("UNION", "UNION ALL") + ")")
    with pytest.raises(deltaic.QueryError, match="the recursive CTE r goes on for more than 1000000 levels"):
        store.sql("CREATE MATERIALIZED VIEW w AS WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL FROM r) FROM r")
    with pytest.raises(deltaic.QueryError, match="if its rows form a cycle"):
        store.refresh()
    assert store.sql("FROM v ORDER BY n").fetchall() == [(0,), (1,)]
    assert store.sql("UPDATE edges SET b = 2 WHERE a = 1; REFRESH; SELECT count(*) FROM v").fetchall() == [(4,)]


def test_it_can_be_interrupted(store):
    timer = threading.Timer(0.3, store.interrupt)
    timer.start()
    with pytest.raises(deltaic.Error, match="interrupted"):
        store.sql("""CREATE MATERIALIZED VIEW v AS WITH RECURSIVE r(n) AS
                     (FROM range(100000) UNION SELECT n + 100000 FROM r) SELECT count(*) FROM r""")
    timer.join()
    assert store.sql("FROM deltaic_objects()").fetchall() == []
