"""Runs each fuzzer from a few valid inputs, and keeps what they learn in the build folder.

usage: run.py BUILD_FOLDER SECONDS [TARGET]...
"""

import gzip
import io
import json
import os
import struct
import subprocess
import sys
from pathlib import Path

import fastavro
import pyarrow as pa

sys.path.append(str(Path(__file__).parents[1] / "python"))
import avro_samples as avro

JSON = b"""{"id": 1, "at": "2026-01-02T03:04:05.678+01:00", "n": -1.5e3, "tags": ["a\\u00e9", null], "in": {"ok": true}}
{"id": 18446744073709551616, "at": "2026-01-02", "n": NaN, "tags": [], "in": {"t": 1767225600123}}
"""
CSV = 'sep=;\nid;price;day;note\r\n007;1.234,50;31.12.2026 23:59;"é ""b""\nc"\r\n2;-0,5;01/02/2026;\r\n'
CHANGE = b'{"payload": {"op": "u", "before": {"id": 1, "v": 2}, "after": {"id": 2, "v": "x"}}}\n'
STATEMENTS = [
    "CREATE OR REPLACE MATERIALIZED VIEW a.\"v\" (x) WITH (p = 0.5, retain_t = '1 day') AS FROM t; REFRESH v FULL",
    "CREATE CONTINUOUS TABLE IF NOT EXISTS c WITH (on_error = 'skip') AS SELECT 1 -- c\n; DROP SINK k CASCADE",
    "CREATE SOURCE s (id INT PRIMARY KEY) FROM 'f.csv' WITH (format = 'csv', kafka.a.b = 'env:X')",
    "CREATE SINK k FROM v TO '-' WITH (key = 'a,b'); SYNC t FROM $$f.csv$$; EXPLAIN INCREMENTAL v; CALL verify()",
    "ALTER TABLE t SET (append_only); ALTER VIEW v RESET (p); CALL advance_watermark('t', TIMESTAMP '2026-01-01')",
]


def avro_record(schema, value):
    file = io.BytesIO()
    fastavro.schemaless_writer(file, schema, value)
    return json.dumps(schema, separators=(",", ":")).encode() + b"\n" + file.getvalue()


ROW = {name: value for name, (_, _, value) in avro.VALUES.items()}
DEFAULTS = avro.record(
    a={"type": {"type": "array", "items": avro.record("In", d=avro.logical("int", "date"))}, "default": [{"d": 1}]},
    b={"type": avro.logical("bytes", "decimal", precision=4), "default": "a", "aliases": ["c"]},
)
COMMANDS = [
    b"BEGIN ISOLATION LEVEL REPEATABLE READ; SET LOCAL a.b = 'x', 1; SAVEPOINT s; ROLLBACK TO s; SHOW TIME ZONE",
    b"COPY t (a) FROM STDIN WITH (FORMAT csv, DELIMITER E'\\t'); COPY (SUBSCRIBE v SINCE 3) TO STDOUT BINARY",
    b"DECLARE c CURSOR WITH HOLD FOR SELECT $1 FOR UPDATE; FETCH FORWARD 2 FROM c; CLOSE ALL; DEALLOCATE p",
    b"SELECT c.a[1]::pg_catalog.regclass, CAST(f(x) AS regtype), indkey FROM pg_class WHERE a OPERATOR(pg_catalog.~) b",
]
TEXT_VALUES = [
    b"-1.50e3",
    b"0044-03-15 12:00:00+01 BC",
    b"1 mon +02:00",
    b"\\x00ff",
    b'{{1,NULL},{"2",3}}',
    b"t",
    b"10",
]
WIRE = [
    b"\0\0\3\0\0user\0me\0\0",
    b"\1n,,n=,r=abc\np=" + b"A" * 43 + b"=",
    b'\2\1\0\3a,"b""\n",\r\n\\.\n',
    b"\2\2\0\3PGCOPY\n\xff\r\n" + b"\0" * 10 + b"\1\0\0\0\1a\xff\xff",
    b"\3Bp\0s\0\0\1\0\1\0\1\0\0\0\1a\0\0",
    b"\3Ps\0SELECT $1\0\0\1\0\0\0\x17",
    b"\4\2\x0f\0\2\0\0\x40\0\0\2\0\1\x13\x88",
    b"\4\3\4" + struct.pack("!7i", 1, 0, 23, 1, 1, 4, 7),
    *(b"\3Q" + text + b"\0" for text in COMMANDS),
    *(bytes([4, text.startswith(b"{"), type]) + text for text in TEXT_VALUES for type in range(18)),
]
SEEDS = {
    "wire": WIRE,
    "avro": [
        b"00" + avro_record(avro.EVERYTHING, ROW),
        b"00" + avro_record(DEFAULTS, {"a": [], "b": b"a"}),
        *(b"30" + avro_record(avro.ENVELOPE, value) for _, value in avro.CHANGES if value),
        *(b"00" + avro.container(DEFAULTS, [{"a": [{"d": 1}], "b": b"a"}] * 9, codec=codec) for codec in avro.CODECS),
    ],
    "text": [
        b"00" + JSON * 3,
        b"10[" + JSON.replace(b"}\n{", b"},\n{") + b"]",
        b"00" + gzip.compress(JSON),
        b"00" + pa.compress(JSON, "zstd", asbytes=True),
        b"20" + CSV.encode() * 4,
        b"00" + CSV.encode("utf-16"),
        b"22" + CSV.encode("latin1"),
        b"30" + CHANGE,
        b"20a;header;without its line end",
    ],
    "statements": [statement.encode() for statement in STATEMENTS],
    "records": [],
    "columns": [],
    "rows": [],
    "runs": [],
}


def main():
    build, seconds, *targets = sys.argv[1:]
    failed = []
    for target in targets or SEEDS:
        corpus = Path(build, "corpus", target)
        corpus.mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(SEEDS[target]):
            (corpus / f"seed-{number}").write_bytes(seed)
        options = [
            f"-max_total_time={seconds}",
            "-max_len=4096",
            "-timeout=30",
            "-detect_leaks=0",  # they are still looked for at the end; after each input, that takes all the time
            "-verbosity=0",
            "-print_funcs=0",
            "-print_final_stats=1",
        ]
        print(f"Fuzzing {target} for {seconds} s", flush=True)
        command = [f"{build}/deltaic_fuzz", *options, f"-artifact_prefix={build}/{target}-", corpus]
        if subprocess.run(command, env=os.environ | {"FUZZ_TARGET": target}).returncode:
            failed.append(target)
    return f"findings in: {', '.join(failed)}" if failed else 0


if __name__ == "__main__":
    sys.exit(main())
