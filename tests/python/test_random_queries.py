"""Random queries agree with DuckDB through random changes, moves of the clock, reopening and compaction.

DELTAIC_ROUNDS=1000 runs 20,000 queries, and DELTAIC_SEED sets the first seed. A tenth as many run on four shards.
"""

import os
import random
import tempfile
from pathlib import Path

import duckdb
import pytest

import deltaic
from oracle import Twin
from random_queries import FUNCTIONS, SESSIONS, TABLES, TYPES, Generator

FIRST_SEED = int(os.environ.get("DELTAIC_SEED", "0"))
ROUNDS = int(os.environ.get("DELTAIC_ROUNDS", "15"))
QUERIES_IN_A_ROUND = 20
#: Starting actors takes seconds, so these have fewer and longer rounds.
QUERIES_ON_SHARDS = 50


def agrees(twin, name, in_duckdb=None):
    """DuckDB's optimizer has faults of its own, so its plain plan has the last word."""
    ours = twin.store.sql(f"SELECT v::VARCHAR FROM {name} v ORDER BY 1").fetchall()
    query = f"SELECT v::VARCHAR FROM {in_duckdb or name} v ORDER BY 1"
    try:
        if ours == twin.duck.sql(query).fetchall():
            return True
    except duckdb.NotImplementedException as refusal:
        # DuckDB has no answer to compare with.
        return any(
            words in str(refusal) for words in ("AsOf joins are not supported in recursive", "type for mark join")
        )
    twin.duck.sql("PRAGMA disable_optimizer")
    theirs = twin.duck.sql(query).fetchall()
    twin.duck.sql("PRAGMA enable_optimizer")
    return ours == theirs


def connect(twin, time):
    twin.store.sql("SET TimeZone = 'UTC'")
    twin.set_clock(time)
    for name, (function, parameters, result, _) in FUNCTIONS.items():
        twin.store.create_function(name, function, parameters, result, version=1)


def is_recomputed(strategy, reason):
    """Other than for the shapes that are known to be."""
    known = ("is computed again when", "is recursive, and", "reads none of its rows", "a function of yours")
    known += ("ends a recursive CTE",)
    return strategy == "full" or (strategy == "partial" and not any(words in reason for words in known))


def first_fault(queries, history, keys):
    """The number of a query that goes wrong, with how; or None. With shard `keys`, plain queries are checked too."""
    with tempfile.TemporaryDirectory() as folder:
        twin = Twin(Path(folder) / "store", shards=4 if keys else None)
        twin.duck.sql(f"SET threads = 1; SET TimeZone = 'UTC'; {SESSIONS}")
        # DuckDB's merge join can fail with an internal error when a recursive term runs it again.
        twin.duck.sql("SET nested_loop_join_threshold = 1000000000000")
        for name, (*_, macro) in FUNCTIONS.items():
            twin.duck.sql(f"CREATE MACRO {name}{macro}")
        number = 0
        try:
            for table, (first, options) in TABLES.items():
                twin.table(table, ", ".join([first, *map(" ".join, TYPES.items())]), keys.get(table), options)
            for step, (time, statements) in enumerate(history):
                twin.run(*statements)
                if step == 2:
                    twin.store.sql("CALL compact()")
                    twin.reopen()
                connect(twin, time)
                is_together = 0 < step == len(history) - 1 and len(statements) % 2 == 0
                for it in twin.store.refresh() if is_together else []:
                    if is_recomputed(it.strategy, it.reason):
                        return int(it.name[1:]), f"step {step} was {it.strategy}: {it.reason}"
                for number, query in enumerate(queries):
                    if step == 0:
                        twin.view(f"v{number}", query.sql())
                    elif step < len(history) - 1 and (number + step) % 3 == 0:
                        continue  # It falls behind the others that share its indexes.
                    elif is_recomputed(*(report := twin.store.refresh(f"v{number}")[0])[1:3]):
                        return number, f"step {step} was {report.strategy}: {report.reason}"
                    if not agrees(twin, f"v{number}"):
                        return number, f"wrong rows after step {step}"
                    if keys and step == 2 and not agrees(twin, f"({query.sql()})", f"v{number}"):
                        return number, "wrong rows as a plain query"
        except deltaic.Error as error:
            return number, str(error)
        finally:
            twin.store.close()
    return None


def shrink(query, history, keys):
    """Makes the query and the changes smaller for as long as they still go wrong."""

    def candidates():
        for part in query.smaller():
            yield part, history
        if len(history) > 1:
            yield query, history[:-1]
        for i, (time, statements) in enumerate(history):
            for j in range(len(statements)):
                yield query, [*history[:i], (time, statements[:j] + statements[j + 1 :]), *history[i + 1 :]]

    while smaller := next((c for c in candidates() if first_fault([c[0]], c[1], keys)), None):
        query, history = smaller
    return query, history


def check_round(seed, count, keys):
    generator = Generator(seed)
    queries = [generator.query(generator.pick(1, 2, 2, 3)) for _ in range(count)]
    history = generator.history(steps=3)
    if fault := first_fault(queries, history, keys):
        query, history = shrink(queries[fault[0]], history, keys)
        steps = "\n".join(f"at {time}: " + "; ".join(statements) for time, statements in history)
        how = (first_fault([query], history, keys) or fault)[1]
        pytest.fail(f"seed {seed}: {how}\n{keys or ''}\n{query.sql()}\n{steps}", pytrace=False)


@pytest.mark.filterwarnings("ignore:.*recomputes a part")
@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + ROUNDS))
def test_views_equal_their_queries(seed):
    check_round(seed, QUERIES_IN_A_ROUND, {})


@pytest.mark.filterwarnings("ignore:.*recomputes a part")
@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + max(1, ROUNDS // 25)))
def test_views_on_shards_equal_their_queries(seed, cluster):
    """Every column but `id` has NULLs and few values, so its shards are far from even."""
    pick = random.Random(seed).choice
    keys = ["id", "k", "k", "k, s", *TYPES]
    check_round(seed, QUERIES_ON_SHARDS, {"a": pick(["id", "id", None]), "b": pick(keys), "c": pick([*keys, None])})
