"""`WITH RECURSIVE` in a view, against DuckDB."""

import random
import threading
from collections import Counter

import duckdb
import pytest

import deltaic
from jobs import append, parsed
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
    "by_lists": """WITH RECURSIVE r(n) AS (FROM roots UNION SELECT m FROM r
                   JOIN (SELECT a, list(b ORDER BY b) AS next FROM edges GROUP BY a) ON a = n,
                   unnest(next) u(m)) FROM r""",
    "unreached": f"SELECT DISTINCT b FROM edges WHERE b NOT IN ({REACH})",
    "nested": f"""WITH RECURSIVE up(n) AS (({REACH}) UNION SELECT a FROM up JOIN edges ON b = n AND a IN ({REACH}))
                  SELECT count(*) AS c FROM up x JOIN up y ON x.n = y.n + 1""",
    "exists": f"SELECT a FROM edges WHERE EXISTS (FROM ({REACH}) WHERE n % 5 = 3)",
    "limited": f"SELECT count(*) AS c FROM ({REACH} LIMIT 20 OFFSET 1)",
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
        store.sql("""CREATE MATERIALIZED VIEW c AS WITH RECURSIVE r(n) AS
                     (SELECT 1 UNION ALL SELECT n + 1 FROM r, edges WHERE n > 0) SELECT count(*) FROM r""")
    with pytest.raises(deltaic.QueryError, match="the recursive CTE r goes on for more than 1000000 levels"):
        store.sql("""CREATE MATERIALIZED VIEW w AS WITH RECURSIVE r(n) AS
                     (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n > 0) SELECT count(*) FROM r""")
    with pytest.raises(deltaic.QueryError, match="if its rows form a cycle"):
        store.refresh()
    assert store.sql("FROM v ORDER BY n").fetchall() == [(0,), (1,)]
    assert store.sql("UPDATE edges SET b = 2 WHERE a = 1; REFRESH; SELECT count(*) FROM v").fetchall() == [(4,)]


@pytest.mark.parametrize("seeds", ["SELECT 0", "SELECT a FROM edges"])
@pytest.mark.parametrize("union", ["UNION ALL", "UNION"])
def test_a_wide_cycle_is_refused_long_before_the_last_level(twin, seeds, union):
    twin.run("CREATE TABLE edges AS SELECT i::INT AS a, i::INT + 1 AS b FROM range(199) t(i)")
    twin.view(
        "v",
        f"""WITH RECURSIVE r(n, depth) AS (SELECT *, 0 FROM ({seeds}) {union}
            SELECT b, depth + 1 FROM r JOIN edges ON a = n) SELECT max(depth), count(*) FROM r""",
    )
    before = twin.check("v")
    twin.store.sql("INSERT INTO edges VALUES (199, 0)")
    with pytest.raises(deltaic.QueryError, match="the recursive CTE r would never end"):
        twin.store.refresh()
    assert twin.check("v") == before


@pytest.mark.parametrize(
    "cte",
    [
        "SELECT a, 0 FROM edges UNION ALL SELECT b, d + 1 FROM r JOIN edges ON a = n WHERE d < 100",
        "SELECT a, a FROM edges UNION SELECT b, d FROM r JOIN edges ON a = n",
        "SELECT a, NULL::INT FROM edges UNION SELECT b, d + 1 FROM r JOIN edges ON a = n",
        "SELECT a, 0 FROM edges UNION ALL SELECT CASE WHEN d < 99 THEN b END, d + 1 FROM r JOIN edges ON a = n",
    ],
)
def test_a_deep_recursion_that_goes_round_a_cycle_and_ends_is_not_refused(twin, cte):
    twin.run("CREATE TABLE edges AS SELECT i::INT AS a, (i::INT + 1) % 70 AS b FROM range(70) t(i)")
    twin.view("v", f"WITH RECURSIVE r(n, d) AS ({cte}) FROM r")
    assert len(twin.check("v")) >= 70


def test_a_limit_takes_the_nearest_rows_and_may_still_end_a_recursion(twin):
    twin.run(
        "CREATE TABLE roots AS SELECT 9::BIGINT AS n", "CREATE TABLE edges AS SELECT i + 1 a, i b FROM range(9) t(i)"
    )
    twin.view("v", REACH + " LIMIT 4")
    with pytest.warns(UserWarning, match="its LIMIT ends a recursive CTE"):
        twin.view("w", "WITH RECURSIVE r(n) AS (FROM roots UNION SELECT n + 1 FROM r) FROM r LIMIT 3")
    for change in ["UPDATE edges SET b = 3 WHERE a = 8", "UPDATE roots SET n = 6"]:
        twin.run(change)
        assert (twin.refresh("v"), len(twin.check("v"))) == ("incremental", 4)
    assert (twin.refresh("w"), len(twin.check("w"))) == ("partial", 3)


def test_a_job_is_incremental_unless_the_order_of_its_rows_shows(cli):
    query = "WITH RECURSIVE r(n) AS (SELECT 0::BIGINT UNION SELECT b FROM r JOIN edges ON a = n) SELECT {} AS n FROM r"
    found = {"n": Counter(), "list(n)::VARCHAR": Counter()}
    for edges in [[(0, 5), (3, 4), (0, 2)], [(2, 3), (4, 0), (7, 8)]]:
        append("edges.ndjson", *[{"a": a, "b": b} for a, b in edges])
        for number, (column, rows) in enumerate(found.items()):
            run = cli(
                "--from", "edges.ndjson", "--checkpoint", f"c{number}", "--format", "ndjson", query.format(column)
            )
            assert "recomputes" not in run.stderr or number == 1
            for row in parsed(run.stdout):
                rows[row["n"]] += row["_weight"]
    assert [sorted(rows.elements()) for rows in found.values()] == [[0, 2, 3, 4, 5], ["[0, 5, 2, 3, 4]"]]
    history = cli("sql", "--store", "c0", "--format", "csv", "SELECT strategy FROM deltaic_history()").stdout
    assert "partial" not in history


@pytest.mark.parametrize(
    "query",
    [
        """WITH RECURSIVE r(n) AS (SELECT 0::BIGINT UNION SELECT b FROM r JOIN edges ON a = n AND w > 1)
           SELECT n, sum(w) AS s FROM r JOIN edges ON a = n GROUP BY n""",
        """WITH RECURSIVE r(n, w) AS (SELECT a, w FROM edges WHERE a = 0 UNION
           SELECT b, e.w FROM r JOIN edges e ON a = n) SELECT n, w AS s FROM r""",
        "SELECT a AS n, sum(w) AS s FROM edges WHERE now() - to_days(a::INT) > TIMESTAMPTZ '2000-01-01' GROUP BY a",
    ],
)
def test_a_job_keeps_its_state_when_a_column_is_widened(cli, query):
    found = Counter()
    for a, b, w in [(0, 1, 2), (2, 3, 4), (1, 2, 2.5), (0, 1, 2)]:
        append("edges.ndjson", {"a": a, "b": b, "w": w})
        for row in parsed(cli("--from", "edges.ndjson", "--checkpoint", "c", query).stdout):
            found[row["n"], row["s"]] += row["_weight"]
    assert sorted(found.elements()) == sorted(duckdb.sql(query.replace("edges", "'edges.ndjson'")).fetchall())


def test_one_that_duckdb_runs_can_be_interrupted_at_any_moment(store):
    store.sql("SET threads = 16")
    for step in range(40):
        timer = threading.Timer(0.03 + step / 1000, store.interrupt)
        timer.start()
        with pytest.raises(deltaic.Error, match="interrupted"):
            store.sql("""WITH RECURSIVE r(n) AS (FROM range(100000) UNION SELECT n + 100000 FROM r)
                         SELECT count(*) FROM r""")
        timer.join()


def test_it_can_be_interrupted(store):
    store.sql("CREATE TABLE start AS FROM range(100000)")
    timer = threading.Timer(0.3, store.interrupt)
    timer.start()
    with pytest.raises(deltaic.Error, match="interrupted"):
        store.sql("""CREATE MATERIALIZED VIEW v AS WITH RECURSIVE r(n) AS
                     (FROM start UNION SELECT n + 100000 FROM r WHERE n >= 0) SELECT count(*) FROM r""")
    timer.join()
    assert store.sql("SELECT name FROM deltaic_objects()").fetchall() == [("start",)]
