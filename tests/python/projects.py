"""A project in the folder `p`, whose store is `.deltaic`."""

import subprocess
from pathlib import Path

import deltaic
from jobs import parsed

SOURCE = "CREATE SOURCE s FROM 'in/';\n"


def put(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


class Report:
    def __init__(self, done):
        self.records = parsed(done.stdout)
        self.errors = done.stderr

    def outcomes(self, name):
        return [record["outcome"] for record in self.records if record["name"] == name]

    def last(self, name):
        return [record for record in self.records if record["name"] == name][-1]

    @property
    def results(self):
        return [[tuple(row.values()) for row in record["result"]] for record in self.records if "result" in record]


def run(script=None, *options, status=0, paths=("p",)):
    """With a script, that becomes `p/main.sql` first."""
    if script is not None:
        put("p/main.sql", script)
    command = ["deltaic", "run", *paths, "--format", "ndjson", *options]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == status, done.stderr
    return Report(done)


def stored(query, store=".deltaic"):
    with deltaic.open(store) as opened:
        return opened.sql(query).fetchall()


def kinds():
    return dict(
        stored("""SELECT name, kind FROM deltaic_objects()
                  UNION SELECT view_name, 'view' FROM duckdb_views() WHERE NOT internal""")
    )


def version():
    with deltaic.open(".deltaic") as store:
        return store.version
