"""Sources and sinks on a real broker. `DELTAIC_KILLS` sets how often the long test kills its job."""

import json
import os
import random
import shutil
import signal
import threading
import time
from pathlib import Path

import duckdb
import pytest
from confluent_kafka import TopicPartition

import deltaic
from jobs import Job, eventually
from kafka_broker import Broker, OldCluster, free_ports

pytestmark = [pytest.mark.xdist_group("kafka"), pytest.mark.filterwarnings("ignore::UserWarning")]

ASOF = """SELECT o.n, o.ts, o.amount * r.rate AS converted
          FROM {orders} o ASOF LEFT JOIN fx r ON o.ccy = r.ccy AND o.ts >= r.valid_from"""


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    started = Broker(tmp_path_factory.mktemp("broker"))
    yield started
    started.stop()


def send(producer, topic, *values, partition=0, key=None, **more):
    for value in values:
        text = value if value is None or isinstance(value, str) else json.dumps(value)
        producer.produce(topic, text, key=key, partition=partition, **more)
    assert producer.flush(120) == 0


def read(store, query="SELECT n FROM s ORDER BY n"):
    store.refresh()
    return store.sql(query).fetchall()


def values(broker, topic):
    return [json.loads(message.value()) for message in broker.messages(topic)]


def test_only_committed_records_are_read_from_all_partitions(broker, store):
    broker.create("mixed", 2)
    producer = broker.producer(transactional_id="mixed")
    producer.init_transactions()
    for n, end in [(1, producer.commit_transaction), (2, producer.abort_transaction), (3, lambda: None)]:
        producer.begin_transaction()
        send(producer, "mixed", {"n": n}, partition=n % 2, key=f"k{n}", timestamp=1767261600_000)
        end()
    store.sql(f"CREATE SOURCE s (n INT) FROM '{broker.uri('mixed')}' WITH (metadata = true)")
    assert eventually(lambda: read(store, "SELECT COLUMNS(*)::TEXT FROM s")) == [
        ("1", "k1", "2026-01-01 10:00:00", "1", "0")
    ]
    producer.commit_transaction()
    broker.add_partitions("mixed", 3)
    send(broker.producer(), "mixed", {"n": 4}, "{oops", partition=2)
    with pytest.raises(deltaic.InputError, match="mixed partition 2 offset 1: malformed JSON"):
        store.refresh()
    store.sql("ALTER SOURCE s SET (on_error = 'skip')")
    eventually(lambda: read(store) == [(1,), (3,), (4,)])


def test_keys_tombstones_and_debezium_go_in_and_upserts_come_out(broker, store):
    broker.create("prices"), broker.create("changes")
    producer = broker.producer()
    for key, price in [(1, 5), (2, 6), (1, 7)]:
        send(producer, "prices", {"id": key, "price": price}, key=str(key))
        send(producer, "changes", {"op": "c", "before": None, "after": {"id": key, "price": price}})
    store.sql(f"""CREATE SOURCE s FROM '{broker.uri("prices")}' WITH (key = 'id');
                  CREATE SOURCE d FROM '{broker.uri("changes")}' WITH (format = 'debezium', key = 'id');
                  CREATE SINK k FROM s TO '{broker.uri("upserts")}' WITH (key = 'id')""")
    assert read(store, "FROM s ORDER BY id") == read(store, "FROM d ORDER BY id") == [(1, 7), (2, 6)]
    send(producer, "prices", None, key="2")
    send(producer, "prices", {"id": 1, "price": 8}, key="1")
    send(producer, "changes", None, key='{"schema":{"type":"struct"},"payload":{"id":2}}')
    assert (read(store, "FROM s"), read(store, "FROM d")) == ([(1, 8)], [(1, 7)])
    messages = eventually(lambda: broker.messages("upserts")[2:])
    assert [(m.key(), m.value()) for m in messages] == [(b'{"id":2}', None), (b'{"id":1}', b'{"id":1,"price":8}')]


@pytest.mark.parametrize("loss", ["retention", "recreation"])
def test_lost_offsets_stop_the_source_and_say_how_to_go_on(broker, store, loss):
    broker.create(loss)
    send(broker.producer(), loss, {"n": 1})
    store.sql(f"CREATE SOURCE s FROM '{broker.uri(loss)}'; REFRESH")
    store.close()
    if loss == "retention":
        send(broker.producer(), loss, {"n": 2}, {"n": 3}, {"n": 4})
        [deleted] = broker.admin.delete_records([TopicPartition(loss, 0, 2)]).values()
        deleted.result()
    else:
        broker.delete(loss), broker.create(loss)
        send(broker.producer(), loss, {"n": 3}, {"n": 4})
    with deltaic.open("store") as store:
        with pytest.raises(deltaic.InputError, match=r"(offsets 1 to 1|created again).*on_lost_offsets = 'earliest'"):
            store.refresh()
        store.sql("ALTER SOURCE s SET (on_lost_offsets = 'earliest')")
        assert read(store) == [(1,), (3,), (4,)]


def test_the_later_record_of_a_key_wins_in_whichever_partition_it_is(broker, store):
    broker.create("moved")
    producer = broker.producer()
    send(producer, "moved", {"id": 1, "v": "first"}, timestamp=1000)
    store.sql(f"CREATE SOURCE s FROM '{broker.uri('moved')}' WITH (key = 'id'); REFRESH")
    broker.add_partitions("moved", 2)
    producer = broker.producer()
    for key, partition, moment in [(1, 1, 2000), (2, 1, 2000), (3, 1, 2000), (2, 0, 3000)]:
        send(producer, "moved", {"id": key, "v": f"at {moment}"}, partition=partition, timestamp=moment)
    send(producer, "moved", None, key="3", timestamp=3000)
    assert read(store, "FROM s ORDER BY id") == [(1, "at 2000"), (2, "at 3000")]
    store.close()
    send(producer, "moved", {"id": 2, "v": "slow"}, {"id": 3, "v": "slow"}, partition=1, timestamp=2500)
    send(producer, "moved", {"id": 1, "v": "next offset"}, partition=1, timestamp=1500)
    with deltaic.open("store") as store:
        store.sql(f"CREATE SOURCE again FROM '{broker.uri('moved')}' WITH (key = 'id')")
        want = [(1, "next offset"), (2, "at 3000")]
        assert read(store, "FROM s ORDER BY id") == read(store, "FROM again ORDER BY id") == want


def test_partitions_are_merged_by_time_through_many_rounds(broker, cli, monkeypatch):
    broker.create("spread", 3)
    producer, rng, want = broker.producer(transactional_id="spread"), random.Random(1), {}
    producer.init_transactions()
    for batch in range(4):
        producer.begin_transaction()
        for n in range(300 * batch, 300 * batch + 300):
            key, value = rng.randrange(50), rng.choice([None, n, n])
            text = value and json.dumps({"id": key, "n": n})
            producer.produce("spread", text or None, key=str(key), partition=rng.randrange(3), timestamp=1 + n)
            want |= {key: value} if batch != 2 else {}
        producer.flush()
        producer.commit_transaction() if batch != 2 else producer.abort_transaction()
    eventually(lambda: len(broker.messages("spread")) == 900)
    monkeypatch.setenv("DELTAIC_TINY_SIZES", "1")
    Path("job.sql").write_text(f"CREATE SOURCE s (id INT, n INT) FROM '{broker.uri('spread')}' WITH (key = 'id')")
    cli("run", "job.sql", "--store", "store")
    with deltaic.open("store") as store:
        assert dict(store.sql("FROM s").fetchall()) == {key: n for key, n in want.items() if n}


def test_without_topic_ids_another_topic_is_not_read_from_the_old_offset(store):
    """On mock clusters, since the real broker always gives ids."""
    with OldCluster("old") as first, OldCluster("old") as second:
        send(first.producer(), "old", {"n": 1})
        send(second.producer(), "old", {"n": 3}, {"n": 4})
        store.sql(f"CREATE SOURCE s (n INT) FROM '{first.uri}'; REFRESH")
        send(first.producer(), "old", {"n": 2})
        assert read(store) == [(1,), (2,)]
        store.sql(f"ALTER SOURCE s SET (uri = '{second.uri}')")
        with pytest.raises(deltaic.InputError, match=r"on another cluster.*on_lost_offsets"):
            store.refresh()
        store.sql("ALTER SOURCE s SET (on_lost_offsets = 'earliest')")
        assert read(store) == [(1,), (2,), (3,), (4,)]
        store.sql("ALTER SOURCE s SET (on_lost_offsets = 'fail'); REFRESH")
        second.delete("old"), second.create("old")
        send(second.producer(), "old", {"n": 5}, {"n": 6}, {"n": 7})
        with pytest.raises(deltaic.InputError, match=r"created again.*on_lost_offsets"):
            store.refresh()
        store.sql("ALTER SOURCE s SET (on_lost_offsets = 'earliest')")
        assert read(store) == [(n,) for n in range(1, 8)]


def test_a_log_that_was_cut_back_and_has_grown_again_stops_the_source(broker, store):
    broker.create("cut", 2)
    send(broker.producer(), "cut", {"n": 1}, {"n": 2})
    size = broker.log_file("cut").stat().st_size
    send(broker.producer(), "cut", {"n": 3}, {"n": 4})
    source = f"CREATE SOURCE s (n INT) FROM '{broker.uri('cut')}'; REFRESH"
    store.sql(source)
    with deltaic.open("stopped") as stopped:
        stopped.sql(source)
    shutil.copytree("stopped", "elsewhere")
    # This one's consumer has fetched nothing from the partition that is cut.
    elsewhere = deltaic.open("elsewhere")
    send(broker.producer(), "cut", {"n": 0}, partition=1)
    elsewhere.refresh()
    broker.stop(kill=False)
    os.truncate(broker.log_file("cut"), size)
    for file in [*broker.log_file("cut").parent.glob("*index"), *broker.log_file("cut").parent.glob("*.snapshot")]:
        file.unlink()
    broker.start()
    send(broker.producer(), "cut", {"n": 5}, {"n": 6}, {"n": 7})
    with deltaic.open("stopped") as stopped, elsewhere:
        for each in (store, stopped, elsewhere):
            with pytest.raises(deltaic.InputError, match=r"cut partition 0 was cut back.*on_lost_offsets"):
                each.refresh()
            each.sql("ALTER SOURCE s SET (on_lost_offsets = 'earliest')")
            assert read(each) == [(n,) for n in range(8)]


def test_deletes_are_not_missed_when_compaction_has_taken_their_tombstones(broker, store):
    eager = {"delete_retention_ms": 0, "segment_ms": 100, "min_cleanable_dirty_ratio": 0}
    topics = {"stock": "compact", "aged": "compact,delete"}
    producer = broker.producer()
    for topic, policy in topics.items():
        broker.create(topic, cleanup_policy=policy, **eager)
        for key in (1, 2, 3):
            send(producer, topic, {"id": key, "n": key}, key=str(key))
        store.sql(f"CREATE SOURCE {topic} FROM '{broker.uri(topic)}' WITH (key = 'id')")
    store.sql(f"CREATE SOURCE by_n FROM '{broker.uri('stock')}' WITH (key = 'n')")
    store.sql(f"CREATE SOURCE log FROM '{broker.uri('stock')}'; REFRESH")
    store.close()

    def is_compacted(topic):
        send(producer, topic, {"id": 3, "n": 30}, key="3")
        return b"2" not in [message.key() for message in broker.messages(topic)]

    for topic in topics:
        send(producer, topic, None, key="2")
    eventually(lambda: all([is_compacted(topic) for topic in topics]))  # noqa: C419
    [deleted] = broker.admin.delete_records([TopicPartition("aged", 0, 1)]).values()
    deleted.result()
    with deltaic.open("store") as store:
        assert store.sql("REFRESH stock; FROM stock ORDER BY id").fetchall() == [(1, 1), (3, 30)]
        assert store.sql("REFRESH by_n; SELECT n FROM by_n ORDER BY n").fetchall() == [(1,), (2,), (3,), (30,)]
        with pytest.raises(deltaic.InputError, match=r"may have lost tombstones.*on_lost_offsets"):
            store.sql("REFRESH aged")
        store.sql(f"CREATE OR REPLACE SOURCE log FROM '{broker.uri('stock')}' WITH (metadata = true)")
        assert store.sql("SELECT n FROM log ORDER BY n").fetchall() == [(1,), (2,), (3,)]


def test_a_replaced_source_starts_again_only_if_the_topic_has_all_that_it_read(broker, store):
    broker.create("whole", 2)
    for n in (1, 2, 3):
        send(broker.producer(), "whole", {"n": n, "m": -n}, partition=n % 2)
    replace = f"CREATE OR REPLACE SOURCE s ({{}}) FROM '{broker.uri('whole')}'; REFRESH"
    store.sql(replace.format("n INT"))
    store.sql(replace.format("m INT, n INT"))
    assert read(store, "FROM s ORDER BY n") == [(-1, 1), (-2, 2), (-3, 3)]
    [deleted] = broker.admin.delete_records([TopicPartition("whole", 1, 1)]).values()
    deleted.result()
    store.sql(replace.format("n INT"))
    assert read(store) == [(1,), (2,), (3,)]


def test_a_sink_finds_its_token_in_a_progress_topic_of_several_partitions(broker, cli):
    broker.create("tracked.deltaic-progress", 7)
    for rows in ("n\n1\n", "n\n1\n2\n"):
        Path("s.csv").write_text(rows)
        cli("--from", "s.csv", "--sink", broker.uri("tracked"), "FROM s", "--checkpoint", "state")
    eventually(lambda: values(broker, "tracked") == [{"n": 1}, {"n": 2}])
    assert broker.setting("tracked.deltaic-progress", "cleanup.policy") == "compact"


def test_the_topic_of_a_sink_with_a_key_keeps_the_keys_that_do_not_change(broker, store):
    broker.create("empty"), broker.create("shared"), broker.create("brief", retention_ms=3_600_000)
    send(broker.producer(), "shared", {"n": 0})
    store.sql("CREATE TABLE t AS SELECT 1 AS n")
    want = {
        "made": ("compact", "604800000"),
        "empty": ("compact", "604800000"),
        "shared": ("delete", "-1"),
        "brief": ("delete", "3600000"),
    }
    for topic in want:
        store.sql(f"CREATE SINK {topic} FROM t TO '{broker.uri(topic)}' WITH (key = 'n'); REFRESH")
    names = ("cleanup.policy", "retention.ms")
    eventually(lambda: {topic: tuple(broker.setting(topic, name) for name in names) for topic in want} == want)


def test_a_large_row_arrives_or_names_the_limit_that_it_is_over(broker, store):
    broker.create("narrow")
    store.sql(f"""CREATE TABLE t AS SELECT repeat('x', n) AS text FROM (VALUES (5), (3000000)) AS _(n);
                  CREATE SINK wide FROM t TO '{broker.uri("wide")}'; REFRESH;
                  CREATE SINK narrow FROM t TO '{broker.uri("narrow")}'""")
    with pytest.raises(deltaic.InputError, match=r"over the topic's max\.message\.bytes"):
        store.refresh()
    broker.configure("narrow", max_message_bytes=4_000_000)
    eventually(lambda: broker.setting("narrow", "max.message.bytes") == "4000000")
    store.sql(f"CREATE SOURCE s (text TEXT) FROM '{broker.uri('wide')}'")
    assert read(store, "SELECT length(text) FROM s ORDER BY 1") == [(5,), (3_000_000,)]
    assert eventually(lambda: [len(row["text"]) for row in values(broker, "narrow")]) == [5, 3_000_000]


def test_a_large_change_arrives_in_order_and_in_several_transactions(broker, cli, monkeypatch):
    broker.create("weighted", 3), broker.create("keyed", 2)
    monkeypatch.setenv("DELTAIC_TINY_SIZES", "1")
    monkeypatch.setenv("DELTAIC_STORE", "store")
    cli(
        "sql",
        f"""CREATE TABLE t AS SELECT range AS id, 0 AS n FROM range(60);
            CREATE SINK w FROM t TO '{broker.uri("weighted")}';
            CREATE SINK k FROM t TO '{broker.uri("keyed")}' WITH (key = 'id'); REFRESH""",
    )
    tokens = len(broker.messages("weighted.deltaic-progress"))
    broker.add_partitions("keyed", 5)
    cli("sql", "UPDATE t SET n = 1; DELETE FROM t WHERE id >= 40; REFRESH")
    eventually(lambda: len(broker.messages("weighted")) == 160 and len(broker.messages("keyed")) == 120)
    assert len(broker.messages("weighted.deltaic-progress")) > tokens + 3
    assert {message.partition() for message in broker.messages("weighted")} == {0}
    changes = [(0, 1, 60), (0, -1, 60), (1, 1, 40)]
    assert values(broker, "weighted") == [{"id": i, "n": n, "_weight": w} for n, w, ids in changes for i in range(ids)]
    last = {(message.partition(), message.key()): message.value() for message in broker.messages("keyed")}
    assert sorted(tuple(json.loads(row).values()) for row in last.values() if row) == [(i, 1) for i in range(40)]


def test_each_partition_has_its_own_watermark_and_an_idle_one_lets_go(broker):
    broker.create("clicks", 3)
    producer = broker.producer()
    send(producer, "clicks", {"ts": "2026-01-01 10:00:01"}, {"ts": "2026-01-01 10:05:00"}, partition=0)
    send(producer, "clicks", {"ts": "2026-01-01 10:00:02"}, {"ts": "2026-01-01 10:01:00"}, partition=1)
    job = ("--from", broker.uri("clicks"), "--follow", "--checkpoint", "state")
    query = "SELECT time_bucket(INTERVAL 1 minute, ts) AS m, count(*) AS n FROM clicks GROUP BY m"
    with Job(*job, query) as running:
        running.wait_for(lambda: "waiting for clicks partition 2" in running.errors)
        running.stop()
        assert running.rows == []
    with Job(*job, "--idle-timeout", "300ms", query) as running:
        assert [row["n"] for row in running.wait_for_rows(2)] == [2, 1]


def test_asof_waits_for_a_live_dimension(broker):
    broker.create("payments"), broker.create("rates")
    producer = broker.producer()
    send(producer, "rates", {"ccy": 1, "rate": 0.5, "valid_from": "2026-01-01 10:00:00"})
    send(producer, "payments", *({"n": n, "ccy": 1, "amount": 8, "ts": f"2026-01-01 10:0{n}:00"} for n in (1, 3, 9)))
    with Job(
        "--from",
        broker.uri("payments"),
        "--dimension",
        f"fx={broker.uri('rates')}",
        "--follow",
        ASOF.format(orders="payments"),
    ) as job:
        job.wait_for(lambda: "waiting for fx, which is quiet" in job.errors)
        assert job.rows == []
        send(
            producer,
            "rates",
            *({"ccy": 1, "rate": r, "valid_from": f"2026-01-01 10:0{m}:00"} for r, m in [(0.25, 2), (1.0, 5)]),
        )
        assert [(row["n"], row["converted"]) for row in job.wait_for_rows(2)] == [(1, 4.0), (3, 2.0)]


def test_tls_and_sasl_with_a_password_that_is_never_stored_or_printed(broker, cli, monkeypatch):
    broker.create("private")
    send(broker.producer(), "private", {"n": 1})
    settings = [
        "security.protocol=SASL_SSL",
        f"ssl.ca.location={broker.certificate}",
        "sasl.mechanism=PLAIN",
        "sasl.username=reader",
        "sasl.password=env:SECRET",
    ]
    job = [
        "--from",
        f"kafka://{broker.secure_address}/private",
        *(f"-X{setting}" for setting in settings),
        "--checkpoint",
        "state",
        "FROM private",
    ]
    assert "SECRET" in cli(*job, status=1).stderr
    monkeypatch.setenv("SECRET", broker.PASSWORD)
    assert cli(*job).stdout == '{"n":1}\n'
    assert not any(broker.PASSWORD.encode() in file.read_bytes() for file in Path("state").rglob("*") if file.is_file())
    monkeypatch.setenv("SECRET", "a-wrong-password")
    refusal = cli(*job, status=1).stderr
    assert "uthentication" in refusal
    assert "a-wrong-password" not in refusal


def test_a_missing_broker_or_topic_fails_at_the_start(broker, cli):
    [port] = free_ports(1)
    assert f"127.0.0.1:{port}" in cli("--from", f"kafka://127.0.0.1:{port}/t", "--follow", "FROM t", status=1).stderr
    assert "no topic absent" in cli("--from", broker.uri("absent"), "--follow", "FROM absent", status=1).stderr


def test_a_restored_or_a_new_store_does_not_write_rows_again(broker, cli):
    job = ("--from", "s.csv", "--sink", broker.uri("once"), "FROM s", "--checkpoint")
    Path("s.csv").write_text("n\n1\n")
    cli(*job, "state")
    shutil.copytree("state", "backup")
    Path("s.csv").write_text("n\n1\n2\n")
    cli(*job, "state")
    assert "this store is a copy of" in cli(*job, "backup", status=1).stderr
    shutil.rmtree("state")
    for other in ("backup", "new"):
        assert "another copy of this job" in cli(*job, other, status=1).stderr
    eventually(lambda: values(broker, "once") == [{"n": 1}, {"n": 2}])


class Market(threading.Thread):
    """Produces orders and the rates that they need, for as long as the test goes on."""

    def __init__(self, broker, seed):
        super().__init__(daemon=True)
        self.producer, self.rng = broker.producer(), random.Random(seed)
        self.orders, self.rates, self.turn, self.is_over = [], [], threading.Lock(), False
        self.trade()

    def trade(self):
        for _ in range(20):
            n = len(self.orders)
            moment = time.strftime("%F %T", time.gmtime(1767261600 + n))
            order = {"n": n, "ccy": self.rng.randrange(6), "amount": self.rng.randrange(1000), "ts": moment}
            self.orders.append(order)
            self.producer.produce("orders", json.dumps(order), partition=self.rng.randrange(3))
            if n % 7 == 0:
                rate = {"ccy": n % 5, "rate": self.rng.randrange(1, 64) / 8, "valid_from": moment}
                self.rates.append(rate)
                self.producer.produce("fx", json.dumps(rate), key=str(rate["ccy"]), partition=rate["ccy"] % 2)

    def run(self):
        while not self.is_over:
            with self.turn:
                self.trade()
            self.producer.poll(0.02)

    def flush(self):
        assert self.producer.flush(180) == 0


def test_kafka_to_kafka_is_exact_through_kills_a_restart_a_compaction_and_a_second_copy(broker, cli):
    seed, kills = 5, int(os.environ.get("DELTAIC_KILLS", "9"))
    print("seed", seed)
    rng, query = random.Random(seed), ASOF.format(orders="orders")
    broker.create("orders", 3), broker.create("converted", 2)
    broker.create(
        "fx", 2, cleanup_policy="compact", min_compaction_lag_ms=10**9, segment_ms=500, min_cleanable_dirty_ratio=0
    )
    job = (
        "--from",
        broker.uri("orders"),
        "--dimension",
        f"fx={broker.uri('fx')}",
        "--sink",
        broker.uri("converted"),
        query,
        "--checkpoint",
    )
    market = Market(broker, seed)
    market.flush()
    market.start()
    state = "state"

    def wait_for_output(running):
        before = eventually(lambda: broker.end_offset("converted"))
        running.wait_for(lambda: (broker.end_offset("converted") or before) > before)

    def restart_broker(running):
        wait_for_output(running)
        broker.stop(kill=False)
        broker.start()
        wait_for_output(running)

    def compact_what_was_read(running):
        running.process.kill(), running.process.wait()
        with market.turn:
            market.flush()
            cli(*job, state)
            broker.configure("fx", min_compaction_lag_ms=0)
            eventually(lambda: len(broker.messages("fx")) < len(market.rates) / 2)
            broker.configure("fx", min_compaction_lag_ms=10**9)
            time.sleep(1)  # a cleaning that has begun must end before more versions come

    def run_a_second_copy(running):
        nonlocal state
        wait_for_output(running)
        assert str(running.process.pid) in cli(*job, state, status=1).stderr
        running.process.send_signal(signal.SIGSTOP)
        shutil.copytree(state, "copy")
        assert "this store is a copy of" in cli(*job, "copy", status=1).stderr
        # As on another machine, where the original cannot be seen.
        Path("far/away").mkdir(parents=True)
        Path(state).rename("far/away/unseen")
        with Job("--follow", *job, "copy") as second:
            wait_for_output(second)
            Path("far/away/unseen").rename(state)
            running.process.send_signal(signal.SIGCONT)
            eventually(lambda: running.process.poll() is not None or second.process.poll() is not None)
            loser, winner = (running, second) if running.process.poll() is not None else (second, running)
            assert "another copy of this job" in loser.errors
            wait_for_output(winner)
            state = "copy" if winner is second else state

    troubles = {kills // 4: restart_broker, kills // 2: compact_what_was_read, 3 * kills // 4: run_a_second_copy}
    for kill in range(kills):
        with Job("--follow", *job, state) as running:
            if rng.random() < 0.7:
                wait_for_output(running)
            time.sleep(rng.uniform(0, 0.4))
            assert running.process.poll() is None, running.errors
            if kill in troubles:
                troubles[kill](running)
    market.is_over = True
    market.join(), market.flush()
    assert cli("--final", *job, state).stderr == ""

    for name, rows in [("orders", market.orders), ("fx", market.rates)]:
        Path(f"{name}.json").write_text("\n".join(map(json.dumps, rows)))
    duckdb.connect().sql(f"COPY (WITH orders AS (FROM 'orders.json'), fx AS (FROM 'fx.json') {query}) TO 'want.json'")
    want = sorted(Path("want.json").read_bytes().splitlines())
    eventually(lambda: len(broker.messages("converted")) >= len(want))
    assert sorted(message.value() for message in broker.messages("converted")) == want
    print(f"{kills} kills, {len(want)} rows, {len(market.rates)} versions")


def test_shards_read_the_partitions_side_by_side(broker, cluster):
    def at(minute):
        return {"n": minute, "ts": f"2026-01-01 00:{minute:02}:00"}

    broker.create("dealt", 3)
    producer = broker.producer()
    for partition in range(3):
        send(producer, "dealt", *map(at, range(partition, 10 * (partition + 1), 3)), partition=partition)
    sent = sorted(n for partition in range(3) for n in range(partition, 10 * (partition + 1), 3))
    with deltaic.open("store", shards=2) as store:
        store.sql(f"""CREATE SOURCE s (n INT, ts TIMESTAMP) FROM '{broker.uri("dealt")}'
                        WITH (shard_key = 'n', event_time = 'ts');
                      CREATE CONTINUOUS TABLE c AS SELECT ts, count(*) AS n FROM s GROUP BY ts""")
        assert eventually(lambda: len(read(store)) == len(sent))
        assert read(store, "SELECT minute(max(ts)) FROM c") == [(8,)]
    send(producer, "dealt", at(40), partition=0)
    with deltaic.open("store") as store:
        assert eventually(lambda: read(store) == [(n,) for n in [*sent, 40]])
        assert read(store, "SELECT minute(max(ts)) FROM c") == [(17,)]
