"""A store with a Kafka source and sink, beside its broker's data. Run this file to keep them for a new format.

usage: kafka_objects.py ARCHIVE.tar.xz
"""

import json
import os
import sys
import tarfile
import tempfile

import deltaic
from kafka_broker import Broker

# The broker gets another port each time, so the variable overrides the address in the URIs.
OBJECTS = """
CREATE SOURCE sales (shop INTEGER, amount INTEGER) FROM 'kafka://127.0.0.1:1/sales'
  WITH (kafka.bootstrap.servers = 'env:KEPT_BROKER');
CREATE MATERIALIZED VIEW totals WITH (p = 1) AS SELECT shop, sum(amount) AS total FROM sales GROUP BY shop;
CREATE SINK total_log FROM totals TO 'kafka://127.0.0.1:1/totals'
  WITH (key = 'shop', kafka.bootstrap.servers = 'env:KEPT_BROKER');
REFRESH"""


def sell(broker, *sales):
    producer = broker.producer()
    for shop, amount in sales:
        producer.produce("sales", json.dumps({"shop": shop, "amount": amount}), partition=shop % 2)
    assert producer.flush(120) == 0


def create():
    """In the current folder."""
    broker = Broker(".")
    try:
        os.environ["KEPT_BROKER"] = broker.address
        broker.create("sales", 2, retention_ms=-1)
        broker.create("totals", retention_ms=-1)
        sell(broker, (1, 10), (1, 20), (2, 5))
        with deltaic.open("store") as store:
            store.sql(OBJECTS)
    finally:
        broker.stop(kill=False)


if __name__ == "__main__":
    with tarfile.open(sys.argv[1], "x:xz") as archive, tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        create()
        archive.add("store")
        archive.add("data")
