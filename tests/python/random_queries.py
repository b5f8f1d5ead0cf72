"""Random queries and random changes.

Every relation has the same columns, so any shape can read any other, and a query shrinks by replacing a part
with one of its inputs. Each query has one right answer: whatever depends on order breaks ties on every column,
and the doubles are binary fractions whose sums are exact.
"""

import random
from dataclasses import dataclass

TYPES = {"k": "INTEGER", "v": "INTEGER", "s": "VARCHAR", "x": "DOUBLE", "d": "DECIMAL(12, 2)", "t": "TIMESTAMP"}
ALL = ", ".join(TYPES)
#: The first column of each, and its options.
TABLES = {
    "a": ("id INTEGER PRIMARY KEY", ""),
    "b": ("id INTEGER", ""),
    "c": ("id INTEGER", "append_only = true"),
}
#: The store gets these in Python, and DuckDB as macros.
FUNCTIONS = {
    "mixed": (lambda k, v: (3 * k + v) % 5, ["INTEGER", "INTEGER"], "INTEGER", "(k, v) AS ((3 * k + v) % 5)::INTEGER"),
    "initial": (lambda s: s[:1] or None, ["VARCHAR"], "VARCHAR", "(s) AS nullif(left(s, 1), '')"),
}
#: Sessions for DuckDB, said without a window: one starts at a row that has no earlier one within the gap.
SESSIONS = """
CREATE MACRO session(_table, _time, _gap, _key := 0) AS TABLE
WITH keyed AS (SELECT *, _time AS _at, _key AS _by FROM query_table(_table)),
     moments AS (SELECT DISTINCT _at, _by FROM keyed WHERE _at IS NOT NULL),
     starts AS (FROM moments m ANTI JOIN moments n
                ON m._by IS NOT DISTINCT FROM n._by AND n._at < m._at AND m._at < n._at + _gap::INTERVAL),
     placed AS (SELECT m._at, m._by, max(s._at) AS window_start FROM moments m
                JOIN starts s ON m._by IS NOT DISTINCT FROM s._by AND s._at <= m._at GROUP BY ALL),
     ends AS (SELECT _by, window_start, max(_at) + _gap::INTERVAL AS window_end FROM placed GROUP BY ALL)
SELECT keyed.* EXCLUDE (_at, _by), window_start, window_end FROM keyed
LEFT JOIN ends ON keyed._by IS NOT DISTINCT FROM ends._by AND _at >= window_start AND _at < window_end"""


@dataclass(frozen=True)
class Query:
    """`template` has $0 and $1 where its inputs go."""

    template: str
    inputs: tuple = ()

    def sql(self):
        text = self.template
        for number, query in enumerate(self.inputs):
            text = text.replace(f"${number}", f"({query.sql()})")
        return text

    def smaller(self):
        yield from self.inputs
        for i, query in enumerate(self.inputs):
            for part in query.smaller():
                yield Query(self.template, (*self.inputs[:i], part, *self.inputs[i + 1 :]))


def select(source="", **columns):
    """A select list with the standard columns; those not given come from `source`."""
    return "SELECT " + ", ".join(
        f"({columns[name]})::{kind} AS {name}" if name in columns else source + name for name, kind in TYPES.items()
    )


def rounded(value):
    """Hides the last bits of an inexact double. The offset keeps binary fractions off the rounding edge."""
    return f"floor(({value}) * 4 + 0.123456789) / 4 + 0.0"


class Generator:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.next_id = 0

    def pick(self, *options):
        return self.rng.choice(options)

    def query(self, depth):
        if depth == 0:
            return Query(f"SELECT {ALL} FROM {self.pick('a', 'a', 'b', 'b', 'c')}")
        unary = (self.filter, self.compute, self.aggregate, self.aggregate, self.distinct, self.top, self.unnest)
        binary = (self.join, self.join, self.join, self.asof, self.subquery, self.subquery, self.set_operation)
        others = (self.window, self.window, self.window, self.cte, self.session, self.recursion, self.recursion)
        template = self.pick(*unary, *binary, *others)()
        depths = [depth - 1, self.rng.randrange(depth)]
        self.rng.shuffle(depths)
        return Query(template, tuple(self.query(d) for d in (depths if "$1" in template else [depth - 1])))

    def predicate(self, p=""):
        return self.pick(*[self.row_test] * 8, self.clock_test, self.clock_test, self.function_test)(p)

    def row_test(self, p=""):
        n = self.rng.randrange(5)
        return self.pick(
            f"{p}v > {n}", f"{p}k <> {n}", f"{p}k IN (0, {n}, 3)", f"{p}s IS NOT NULL", f"{p}x < {n}",
            f"({p}k < {p}v OR {p}s = 'x')", f"{p}d BETWEEN -2 AND {n}", f"minute({p}t) % 3 <> 1",
        )  # fmt: skip

    def clock_test(self, p):
        sign = self.pick("<", "<=", ">", ">=")
        span = f"INTERVAL {self.pick(4, 9, 20)} MINUTE"
        return self.pick(
            f"{p}t {sign} now() - {span}", f"now()::TIMESTAMP {sign} {p}t + {span}",
            f"now()::TIMESTAMP - {p}t {sign} {span}", f"{p}t - now() {sign} {span}",
            f"{p}t BETWEEN now() - {span} AND now()", f"({p}t {sign} now() OR {p}k = 1)",
            f"{p}t::DATE {self.pick('=', '<>', sign)} current_date", f"current_date - {p}t::DATE {sign} 1",
            f"time_bucket(INTERVAL 8 MINUTE, {p}t) = time_bucket(INTERVAL 8 MINUTE, now()::TIMESTAMP)",
            f"date_diff('minute', {p}t, now()) {sign} 4", f"epoch({p}t) - epoch(now()) {sign} 240",
            f"{p}v {sign} minute(now()) % 5", f"({p}v + minute(now())) % 2 = 0", "minute(now()) % 8 < 6",
            f"{p}t {sign} now() - to_minutes({p}v % 9 * 3)", f"date_sub('minute', {p}t, now()) {sign} {p}v",
            f"coalesce({p}t, now()) {sign} now() - {span}", f"age(now(), {p}t) {sign} {span}",
            f"({p}t, {p}v) {sign} (now()::TIMESTAMP - {span}, 2)",
            f"(day({p}t), minute({p}t) // 8) = (day(now()), minute(now()) // 8)",
        )  # fmt: skip

    def function_test(self, p):
        return self.pick(
            f"mixed({p}k, {p}v) > 1", f"initial({p}s) = 'x'", f"({p}k = 1 OR mixed({p}v, mixed(1, 2)) < 3)",
            f"CASE WHEN {p}k > 2 THEN mixed({p}k, 1) WHEN {p}v > 1 THEN 3 ELSE len(initial({p}s)) END > 0",
        )  # fmt: skip

    def order(self):
        keys = [f"{c} {self.pick('ASC', 'DESC')} NULLS {self.pick('FIRST', 'LAST')}" for c in self.some(1, 2)]
        return ", ".join([*keys, ALL])

    def some(self, least, most):
        return self.rng.sample(list(TYPES), self.rng.randint(least, most))

    def filter(self):
        return f"SELECT * FROM $0 WHERE {self.predicate()}"

    def compute(self):
        options = {"k": "coalesce(v, k)", "v": "(k + v) % 5", "s": "upper(s)", "x": "k", "d": "v", "t": "NULL"}
        if self.rng.random() < 0.4:
            options |= {"k": "coalesce(mixed(k, v), k)", "v": self.clock_test(""), "s": "initial(s)"}
        return select(**{name: options[name] for name in self.some(1, 3)}) + " FROM $0"

    def unnest(self):
        return self.pick(
            select(v="unnest([k, v])") + " FROM $0",
            select(k="unnest(range(v % 3))", v="unnest([k, NULL])") + " FROM $0",
            select(v="n") + " FROM $0 l, range(l.k % 3) r(n)",
            select("l.", v="c.v") + " FROM $0 l, unnest([l.k, l.v]) r(n) JOIN c ON c.k = n",
            select(k="n", v="i") + " FROM $0 l, unnest([l.v, l.k]) WITH ORDINALITY r(n, i)",
            select(v="n") + " FROM (SELECT *, [x, v][: k % 3] AS both_ FROM $0) l, unnest(both_) r(n) WHERE n < 9",
            select(v="n") + " FROM (SELECT *, [k, v][: k % 3] AS both_ FROM $0) l LEFT JOIN unnest(both_) r(n) ON true",
        )

    def aggregate(self):
        where = self.pick("", "", f" FILTER ({self.predicate()})")
        ordered = f"ORDER BY {self.order()}"
        calls = {
            "k": self.pick("count(*)", "count(v)", "count(DISTINCT s)", "min(v)", "bit_or(v)", "bit_xor(k)"),
            "v": self.pick("sum(v)", "sum(DISTINCT k)", "max(k)", "bool_and(v > 1)", "count_if(k > 1)",
                           f"first(v {ordered})", f"last(k {ordered})", "bit_and(v)", "regr_count(k, v)"),
            "s": self.pick("min(s)", "max(s)", f"string_agg(left(s, 1), '' {ordered})", f"any_value(s {ordered})",
                           "arg_min(s, [s, k::VARCHAR])", "list(DISTINCT v ORDER BY v)"),
            "x": self.pick("sum(x)", "avg(x)", "avg(v)", "avg(d)", "median(v)", "var_samp(v)", "stddev_pop(d)",
                           "max(x)", "covar_pop(k, v)", "regr_sxx(k, v)", "quantile_cont(d, 0.25)", "sum(DISTINCT x)"),
            "d": self.pick("sum(d)", "min(d)", "sum(d * v)", "quantile_disc(d, 0.5)"),
            "t": self.pick("min(t)", "max(t)", "arg_max(t, (t, k))"),
        }  # fmt: skip
        keys = self.some(0, 2)
        columns = {name: call + self.pick("", where) for name, call in calls.items() if name not in keys}
        if "x" in columns:
            columns["x"] = rounded(columns["x"])
        listed = ", ".join(f"l.{key}" for key in keys)
        grouping = self.pick(listed, listed, f"ROLLUP ({listed})", f"CUBE ({listed})") if keys else "()"
        if keys and "k" in columns and self.rng.random() < 0.3:
            columns["k"] = f"grouping({listed})"
        having = self.pick("", "", " HAVING count(*) > 1")
        return f"{select(**columns)} FROM $0 l GROUP BY {grouping}{having}"

    def distinct(self):
        keys = self.some(1, 3)
        blank = select(**{name: "NULL" for name in TYPES if name not in keys})
        return self.pick(
            blank.replace("SELECT", "SELECT DISTINCT") + " FROM $0",
            f"SELECT DISTINCT ON ({', '.join(keys)}) * FROM $0 ORDER BY {self.order()}",
        )

    def top(self):
        n = self.rng.randint(1, 4)
        numbered = f"row_number() OVER (PARTITION BY {self.pick(*TYPES)} ORDER BY {self.order()})"
        return self.pick(
            f"SELECT * FROM $0 ORDER BY {self.order()} LIMIT {n} OFFSET {self.pick(0, 0, 2)}",
            f"SELECT * FROM $0 ORDER BY {self.order()} OFFSET {n}",
            f"SELECT * FROM $0 QUALIFY {numbered} {self.pick('<=', '<', '=')} {n}",
            f"{select(v='n')} FROM (SELECT *, {numbered} AS n FROM $0) WHERE n <= {n}",
        )

    def window_call(self):
        partition = self.pick("", "PARTITION BY k", "PARTITION BY s, x")
        total = f"{partition} ORDER BY {self.order()}"
        key, unit = self.pick(("v", "1"), ("d", "1.5"), ("t", "INTERVAL 9 MINUTE"), ("x", "2"))
        tied = f"{partition} ORDER BY {key} {self.pick('ASC', 'DESC')} NULLS {self.pick('FIRST', 'LAST')}"

        def frame(kind, amount):
            start = self.pick("UNBOUNDED PRECEDING", f"{amount} PRECEDING", "CURRENT ROW", f"{amount} FOLLOWING")
            ends = ["UNBOUNDED FOLLOWING", f"{amount} FOLLOWING"] + ["CURRENT ROW"] * 3 * ("FOLLOWING" not in start)
            return f"{kind} BETWEEN {start} AND {self.pick(*ends, *[f'{amount} PRECEDING'] * ('PRECEDING' in start))}"

        call = self.pick("sum(v)", "count(*)", "count(s)", "min(v)", "max(k)", "count(DISTINCT k)", "median(v)",
                         "sum(v) FILTER (k > 1)", "bit_or(k)", "sum(least(x, 9))", "avg(least(x, 9))")  # fmt: skip
        value = self.pick("first_value(v)", "last_value(v)", "last_value(v IGNORE NULLS)", "nth_value(k, 2)")
        return self.pick(
            f"{self.pick('rank()', 'dense_rank()', 'percent_rank() ', 'cume_dist()')} OVER ({tied})",
            f"{call} OVER ({self.pick(partition, tied, tied)})",
            f"{call} OVER ({tied} {frame('RANGE', unit)})",
            f"{call} OVER ({tied} {frame('GROUPS', 1)} {self.pick('', '', 'EXCLUDE TIES', 'EXCLUDE CURRENT ROW')})",
            f"{self.pick('row_number()', 'ntile(3)', 'lag(v)', 'lead(k, 2, v)', 'lag(v IGNORE NULLS)')} OVER ({total})",
            f"{self.pick(call, value)} OVER ({total} {frame('ROWS', 2)})",
            f"{self.pick(call, value)} OVER ({total} ROWS UNBOUNDED PRECEDING)",
        ), total

    def window(self):
        # Two windows could number equal rows in different orders, so at most one goes by the places of rows.
        call, total = self.window_call()
        while total in (second := self.window_call())[0] or second[1] in second[0]:
            continue
        more = {"d": f"floor(4 * {second[0]} + 0.123456789)"} if self.rng.random() < 0.4 else {}
        return select(x=rounded(call), **more) + " FROM $0"

    def condition(self):
        def key():
            name = self.pick("k", "k", "v", "s", "x")
            plain = (f"l.{name} = r.{name}", f"l.{name} IS NOT DISTINCT FROM r.{name}", "l.k = r.v")
            return self.pick(*plain, *plain, "mixed(l.k, 1) = r.v")

        other = self.pick(
            f"l.v {self.pick('<', '<=', '>', '>=', '<>')} r.{self.pick('k', 'v', 'x')}",
            "r.t BETWEEN l.t AND l.t + INTERVAL 9 MINUTE", "l.v BETWEEN r.k AND r.v", "l.d > r.d - 1 AND l.d < r.d + 1",
            "l.k + r.k = 4", "(l.k = r.k OR l.s = r.s)", self.predicate("l."), self.predicate("r."),
            self.clock_across(), self.pick(self.clock_across(), "(now() > l.t OR mixed(l.k, r.v) > 2)"),
        )  # fmt: skip
        return self.pick(key(), key(), f"{key()} AND {key()}", f"{key()} AND {other}", f"{key()} AND {other}", other)

    def clock_across(self):
        one, other = self.rng.sample(["l.", "r."], 2)
        sign = self.pick("<", "<=", ">", ">=")
        span = f"to_minutes({other}v % 9 * 4)"
        return self.pick(
            f"{one}t {sign} now() - {span}", f"{one}t {sign} now() - {span}", f"now() - {one}t {sign} {span}",
            f"{one}t BETWEEN now() - {span} AND now() + to_minutes({other}k % 9)", f"{one}t + {span} {sign} now()",
            f"{one}t = date_trunc('minute', now()) - {span}", f"{one}t {sign} coalesce({other}t, now()) - {span}",
        )  # fmt: skip

    def pair(self):
        return select("l.", **{name: f"r.{name}" for name in self.some(0, 4)})

    def join(self):
        kind = self.pick("INNER", "INNER", "LEFT", "RIGHT", "FULL", "SEMI", "ANTI")
        columns = select("l.") if kind in ("SEMI", "ANTI") else self.pair()
        return f"{columns} FROM $0 l {kind} JOIN $1 r ON {self.condition()}"

    def asof(self):
        time = self.pick("t", "v", "d")
        keys = self.pick("", "l.k = r.k AND ", "l.k = r.k AND ")
        return (
            f"{self.pair()} FROM $0 l ASOF {self.pick('', 'LEFT')} JOIN"
            f" (SELECT DISTINCT ON ({'k, ' * bool(keys)}{time}) * FROM $1 ORDER BY {ALL}) r"
            f" ON {keys}l.{time} {self.pick('<', '<=', '>', '>=')} r.{time}"
        )

    def subquery(self):
        rows = f"FROM $1 r WHERE {self.pick(self.condition(), self.condition(), self.predicate('r.'))}"
        scalar = f"(SELECT {self.pick('max(r.v)', 'count(*)', 'avg(r.k)', 'sum(r.v)')} {rows})"
        test = self.pick(
            f"{self.pick('', 'NOT')} EXISTS (SELECT 1 {rows})",
            f"l.v {self.pick('IN', 'NOT IN', '> ALL', '<= ANY', '<> ANY')} (SELECT r.v {rows})",
            f"l.v {self.pick('>', '<=', '=')} {scalar}",
            f"EXISTS (SELECT DISTINCT r.k {rows} LIMIT 1)",
        )
        return self.pick(
            f"SELECT * FROM $0 l WHERE {test}",
            f"SELECT * FROM $0 l WHERE {test} OR l.k = 0",
            select("l.", v=test) + " FROM $0 l",
            select("l.", x=rounded(scalar)) + " FROM $0 l",
            f"{self.pair()} FROM $0 l, LATERAL (SELECT r.* {rows} ORDER BY ALL LIMIT 2) r",
        )

    def set_operation(self):
        blank = select(**dict.fromkeys(self.some(3, 5), "NULL"))
        operation = self.pick("UNION", "INTERSECT", "EXCEPT") + self.pick("", " ALL")
        return f"{blank} FROM $0 {operation} {blank} FROM $1"

    def cte(self):
        hint = self.pick("", "MATERIALIZED")
        return f"WITH w AS {hint} $0 {self.pair()} FROM w l JOIN w r ON {self.condition()}"

    def session(self):
        source = f"session(w, t, '{self.pick(4, 5, 9)} minutes'{self.pick('', ', k', ', s', ', x')})"
        length = "date_diff('minute', window_start, window_end)"
        return "WITH w AS $0 " + self.pick(
            f"{select(t='window_start')} FROM {source}",
            f"{select(t='window_end', v=length)} FROM {source}",
            select(k="count(*)", v=length, s="min(s)", x="NULL", d="sum(d)", t="window_end")
            + f" FROM {source} GROUP BY window_start, window_end",
        )

    def recursion(self):
        """Under UNION the term may be any query, as the rows that it can give are few."""
        few = select(k="abs(k) % 5", v="abs(v) % 5", s="left(s, 1)", x="NULL", d="NULL", t="t")
        edges = self.pick("l.v = r.k", "l.v = r.k", self.condition())
        step = f"{select('l.', v='r.v', t='r.t')} FROM $0 l JOIN $1 r ON {edges}"
        shapes = (self.filter, self.aggregate, self.distinct, self.top, self.window, self.join, self.subquery)
        term = self.pick(step, step, self.pick(*shapes)(), self.pick(*shapes)().replace("$0", f"({step})"))
        counted = f"{select('l.', k='l.k + 1', v='r.v')} FROM walk l JOIN $1 r ON l.v = r.k WHERE l.k < 2"
        return self.pick(
            *[f"WITH RECURSIVE walk AS ({few} FROM $0 UNION {few} FROM ({term.replace('$0', 'walk')})) FROM walk"] * 3,
            f"WITH RECURSIVE walk AS ({select(k=0)} FROM $0 UNION ALL {counted}) FROM walk",
        )

    def time(self):
        """Among the rows' times, to the microsecond; or on another day."""
        near = f"2026-01-01 10:{self.rng.randrange(0, 56, 2):02}:{self.pick('00', '00', '00.000001', '59.999999')}"
        return self.pick(near, near, near, near, "2026-01-02 00:00:00", "2025-12-31 23:00:00")

    def row(self):
        self.next_id += 1
        small = ("NULL", 0, 1, 2, 3, 4)
        values = (
            self.next_id, self.pick(*small), self.pick(*small),
            self.pick("NULL", "''", "'x'", "'X'", "'a string too long to be inlined é'"),
            self.pick("NULL", 0, 0.25, -1.5, 2, 3, "'NaN'"), self.pick("NULL", -3.5, -1.25, 0, 0.75, 2, 2.5),
            self.pick("NULL", *(f"'2026-01-01 10:{minute:02}'" for minute in range(0, 40, 4))),
        )  # fmt: skip
        return f"({', '.join(map(str, values))})"

    def insert(self, table, rows):
        return f"INSERT INTO {table} VALUES {', '.join(self.row() for _ in range(rows))}"

    def change(self):
        table = self.pick("a", "b")
        where = self.pick(f"id % 4 = {self.rng.randrange(4)}", self.row_test() + " AND id % 2 = 0")
        return self.pick(
            self.insert(table, self.rng.randint(1, 4)),
            self.insert(self.pick(*TABLES), 2),
            "INSERT INTO b FROM b WHERE id % 5 = 1",
            f"DELETE FROM {table} WHERE {where}",
            f"UPDATE {table} SET k = v, v = k WHERE {where}",
            f"UPDATE {table} SET t = t + INTERVAL 4 MINUTE, d = -d, s = lower(s) WHERE {where}",
        )

    def history(self, steps):
        """The transactions before the views are defined, and then one for each step; each with its time."""
        first = [self.insert(table, 7) for table in TABLES if self.rng.random() < 0.8]
        later = [[self.change() for _ in range(self.rng.randint(2, 5))] for _ in range(steps)]
        return [(self.time(), statements) for statements in (first, *later)]
