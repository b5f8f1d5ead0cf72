"""Random queries agree with DuckDB through random changes, reopening and compaction.

DELTAIC_ROUNDS=1000 runs 20,000 queries, and DELTAIC_SEED sets the first seed.
"""

import os
import tempfile
from pathlib import Path

import pytest

import deltaic
from oracle import Twin, records
from random_queries import TABLES, TYPES, Generator

FIRST_SEED = int(os.environ.get("DELTAIC_SEED", "0"))
ROUNDS = int(os.environ.get("DELTAIC_ROUNDS", "15"))
QUERIES_IN_A_ROUND = 20


def agrees(twin, name):
    """DuckDB's optimizer has faults of its own, so its plain plan has the last word."""
    query = f"SELECT v::VARCHAR FROM {name} v ORDER BY 1"
    ours = twin.store.sql(query).fetchall()
    if ours == twin.duck.sql(query).fetchall():
        return True
    twin.duck.sql("PRAGMA disable_optimizer")
    theirs = twin.duck.sql(query).fetchall()
    twin.duck.sql("PRAGMA enable_optimizer")
    return ours == theirs


def first_fault(queries, history):
    """The number of a query that goes wrong, with how; or None."""
    with tempfile.TemporaryDirectory() as folder:
        twin = Twin(Path(folder) / "store")
        twin.duck.sql("SET threads = 1")
        number = 0
        try:
            for table, shape in TABLES.items():
                create = f"CREATE TABLE {table} " + shape.format(", ".join(f"{c} {t}" for c, t in TYPES.items()))
                twin.store.sql(create)
                twin.duck.sql(create.split(" WITH ")[0])
            for step, statements in enumerate(history):
                twin.run(*statements)
                if step == 2:
                    twin.store.sql("CALL compact()")
                    twin.reopen()
                is_together = 0 < step == len(history) - 1 and len(statements) % 2 == 0
                for it in twin.store.refresh() if is_together else []:
                    if it.strategy in ("partial", "full"):
                        return int(it.name[1:]), f"step {step} was {it.strategy}: {it.reason}"
                for number, query in enumerate(queries):
                    if step == 0:
                        twin.view(f"v{number}", query.sql())
                    elif step < len(history) - 1 and (number + step) % 3 == 0:
                        continue  # It falls behind the others that share its indexes.
                    elif (report := records(twin.store.sql(f"REFRESH v{number}"))[0])["strategy"] in (
                        "partial",
                        "full",
                    ):
                        return number, f"step {step} was {report['strategy']}: {report['reason']}"
                    if not agrees(twin, f"v{number}"):
                        return number, f"wrong rows after step {step}"
        except deltaic.Error as error:
            return number, str(error)
        finally:
            twin.store.close()
    return None


def shrink(query, history):
    """Makes the query and the changes smaller for as long as they still go wrong."""

    def candidates():
        for part in query.smaller():
            yield part, history
        if len(history) > 1:
            yield query, history[:-1]
        for i, statements in enumerate(history):
            for j in range(len(statements)):
                yield query, [*history[:i], statements[:j] + statements[j + 1 :], *history[i + 1 :]]

    while smaller := next((c for c in candidates() if first_fault([c[0]], c[1])), None):
        query, history = smaller
    return query, history


@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + ROUNDS))
def test_views_equal_their_queries(seed):
    generator = Generator(seed)
    queries = [generator.query(generator.pick(1, 2, 2, 3)) for _ in range(QUERIES_IN_A_ROUND)]
    history = generator.history(steps=3)
    if fault := first_fault(queries, history):
        query, history = shrink(queries[fault[0]], history)
        steps = "\n".join("; ".join(statements) for statements in history)
        pytest.fail(
            f"seed {seed}: {(first_fault([query], history) or fault)[1]}\n{query.sql()}\n{steps}", pytrace=False
        )
