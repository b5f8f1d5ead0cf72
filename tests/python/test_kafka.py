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
from confluent_kafka.admin import NewPartitions

import deltaic
from jobs import Job, eventually
from kafka_broker import Broker, free_ports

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
    broker.admin.create_partitions([NewPartitions("mixed", 3)])["mixed"].result()
    broker.wait_for("mixed", 3)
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
        with Job("--follow", *job, "copy") as second:
            time.sleep(rng.uniform(0, 1))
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
