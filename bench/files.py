"""Counts the words of many small files and keeps the counts current, here and in DataChain.

Each run is a fresh process, as under cron. Its time includes opening the store, and leaves out the import.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

ROUNDS = 5


def count_words(product: str) -> None:
    """One run, in the working folder. Prints its seconds, its calls and its answer."""
    dc: Any = import_module(product)
    calls = []

    def words(file: dc.File) -> int:
        calls.append(1)
        return len(file.read_text().split())

    start = time.perf_counter()
    chain = dc.read_storage(
        f"{Path.cwd()}/files/", update=True, delta=True, delta_on="file.path", delta_compare="file.etag"
    )
    saved = chain.map(words=words).save("words")
    seconds = time.perf_counter() - start
    rows = (
        saved.to_list("file.path", "words") if product == "datachain" else saved.select("file.path", "words").fetchall()
    )
    print(json.dumps([seconds, len(calls), dict(rows)]))


class Folder:
    def __init__(self, root: str, files: int) -> None:
        self.root, self.files = Path(root), Path(root, "files")
        self.files.mkdir()
        self.words: dict[str, int] = {}
        self.untouched = iter(range(files))
        for i in range(files):
            self.write(f"{i}.txt", 1 + i % 50)

    def write(self, name: str, words: int) -> None:
        (self.files / name).write_text(" ".join(["word"] * words))
        self.words[name] = words

    def change_thirty(self) -> None:
        for _ in range(10):
            edited, deleted = (f"{next(self.untouched)}.txt" for _ in range(2))
            self.write(f"new-{edited}", 7)
            self.write(edited, 99)
            (self.files / deleted).unlink()
            del self.words[deleted]

    def run(self, python: str, product: str, calls: int) -> float:
        settings = {"DATACHAIN_NO_ANALYTICS": "1", "DATACHAIN_ROOT_DIR": str(self.root), "DELTAIC_STORE": ".deltaic"}
        command = [python, str(Path(__file__).absolute()), "--one-run", product]
        done = subprocess.run(command, cwd=self.root, env=os.environ | settings, capture_output=True, text=True)
        if done.returncode != 0:
            raise SystemExit(done.stderr)
        seconds, called, answer = json.loads(done.stdout.splitlines()[-1])
        if product == "datachain":  # it keeps the rows of deleted files
            answer = {name: words for name, words in answer.items() if name in self.words}
        if (called, answer) != (calls, self.words):
            raise SystemExit(f"{product} gave a wrong answer, or made {called} calls instead of {calls}")
        return float(seconds)

    def store_bytes(self) -> int:
        return sum(file.stat().st_size for file in (self.root / ".deltaic").rglob("*"))


def compare(folder: Folder, peer: str) -> None:
    def row(name: str, change: Callable[[], None], calls: int, rounds: int) -> None:
        times = []
        for _ in range(rounds):
            change()
            times.append((folder.run(sys.executable, "deltaic", calls), folder.run(peer, "datachain", calls)))
        ours, theirs = map(statistics.median, zip(*times, strict=True))
        print(f"| {name} | {ours * 1e3:.0f} | {theirs * 1e3:.0f} | {theirs / ours:.0f} |", flush=True)

    print(f"| {len(folder.words):,} files | Deltaic ms | DataChain ms | Ratio |\n|---|--:|--:|--:|")
    row("the first run", lambda: None, len(folder.words), 1)
    row("10 new, 10 edited and 10 deleted", folder.change_thirty, 20, ROUNDS)
    size = folder.store_bytes()
    row("no change", lambda: None, 0, 3)
    print(f"The store has {size:,} bytes, and the runs without a change added {folder.store_bytes() - size}.")


def compare_with_a_walk(folder: Folder) -> None:
    def walk() -> float:
        start = time.perf_counter()
        with os.scandir(folder.files) as entries:
            for entry in entries:
                entry.stat()
        return time.perf_counter() - start

    folder.run(sys.executable, "deltaic", len(folder.words))
    times = [(folder.run(sys.executable, "deltaic", 0), walk()) for _ in range(ROUNDS)]
    ours, bare = map(statistics.median, zip(*times, strict=True))
    print(f"No change in {len(folder.words):,} files: {ours * 1e3:.0f} ms, or {ours / bare:.1f} times", end=" ")
    print(f"a walk that stats each ({bare * 1e3:.0f} ms).")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=20_000, help="the walk has ten times as many")
    parser.add_argument("--datachain", metavar="PYTHON", help="an interpreter that has DataChain")
    parser.add_argument("--one-run", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.one_run:
        count_words(args.one_run)
        return
    if args.datachain:
        with tempfile.TemporaryDirectory() as root:
            compare(Folder(root, args.files), str(Path(args.datachain).absolute()))
    with tempfile.TemporaryDirectory() as root:
        compare_with_a_walk(Folder(root, 10 * args.files))


if __name__ == "__main__":
    main()
