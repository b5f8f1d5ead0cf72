"""A connector for tests, over a folder with a JSON file for each change. The option `flaw` makes it wrong."""

import json
from pathlib import Path

import pyarrow as pa

from deltaic.connectors import Change, Connector, Sink, Source

SCHEMA = pa.schema({"id": pa.int64(), "text": pa.string()})


def entries(folder):
    return {int(file.stem): json.loads(file.read_text()) for file in sorted(Path(folder).glob("*.json"))}


def put(folder, number, rows):
    Path(folder).mkdir(exist_ok=True)
    draft = Path(folder, "draft")
    draft.write_text(json.dumps(rows))
    draft.rename(Path(folder, f"{number:08}.json"))


class Reader(Source):
    def __init__(self, uri, flaw=""):
        self.folder, self.flaw = uri.removeprefix("log://"), flaw

    def schema(self):
        return SCHEMA

    def changes(self, position):
        after = int(position or 0)
        for number, rows in entries(self.folder).items():
            if number <= after:
                continue
            if self.flaw == "consumes":
                put(self.folder, number, [])
            table = pa.Table.from_pylist(rows, SCHEMA.append(pa.field("_weight", pa.int64())))
            yield Change(iter([table[:5], table[5:]]), str(number), weighted=True)


class Writer(Sink):
    def __init__(self, uri, flaw="", tells="true"):
        self.folder, self.flaw, self.tells = uri.removeprefix("log://"), flaw, tells == "true"

    def last_completed(self, writer):
        if self.flaw == "two steps":
            return max(entries("numbers"), default=0)
        return max(entries(self.folder), default=0) if self.tells else None

    def write(self, delivery):
        number = len(entries(self.folder)) + 1 if self.flaw == "repeats" else delivery.number
        if number not in entries(self.folder):
            put(self.folder, number, delivery.rows.read_all().to_pylist())
        if self.flaw == "two steps":
            put("numbers", number, [])


connector = Connector(source=Reader, sink=Writer)
