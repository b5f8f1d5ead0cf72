"""Runs clang-tidy on the C++ sources, or on those under the given paths.

usage: tidy.py BUILD_FOLDER [PATH]...

Most of clang-tidy's time goes into DuckDB's headers, so the files of a target are checked as one translation
unit. A group that does not compile as one, because two files use the same private name, is split in two.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
FILES_IN_A_GROUP = 16
# What the front end needs of GCC's command line; the precompiled header is GCC's own.
KEPT_FLAGS = re.compile(r"-[ID]\S+|-isystem \S+|-std=\S+")

Group = tuple[str, list[str]]


def sources(compiled: Path) -> list[str]:
    """A unity build compiles one generated file, which includes the real ones."""
    return re.findall(r'#include "(.+)"', compiled.read_text()) if compiled.parent.name == "Unity" else [str(compiled)]


def groups(build: Path, under: list[Path]) -> list[Group]:
    by_flags = defaultdict(list)
    for entry in json.loads((build / "compile_commands.json").read_text()):
        flags = " ".join(flag for flag in KEPT_FLAGS.findall(entry["command"]))
        for file in sources(Path(entry["file"])):
            if any(Path(file).is_relative_to(path) for path in under):
                by_flags[flags].append(file)
    return [
        (flags, files[start : start + FILES_IN_A_GROUP])
        for flags, files in by_flags.items()
        for start in range(0, len(files), FILES_IN_A_GROUP)
    ]


def findings(group: Group) -> str:
    flags, files = group
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as unit:
        unit.writelines(f'#include "{file}"  // NOLINT\n' for file in files)
        unit.flush()
        ours = f"--header-filter=^{re.escape(str(ROOT))}/(include|src|tests|build/[^/]+/layers)/"
        command = ["clang-tidy", "--quiet", f"--config-file={ROOT}/.clang-tidy", ours, unit.name]
        done = subprocess.run([*command, "--", *shlex.split(flags)], capture_output=True, text=True)
    if "clang-diagnostic-error" in done.stdout and len(files) > 1:
        return findings((flags, files[::2])) + findings((flags, files[1::2]))
    return done.stdout or done.stderr if done.returncode else ""


def main() -> int:
    under = [Path(path).resolve() for path in sys.argv[2:]] or [ROOT / "src", ROOT / "tests"]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        report = "".join(pool.map(findings, groups(Path(sys.argv[1]), under)))
    print(report or "clang-tidy found nothing")
    return 1 if report else 0


if __name__ == "__main__":
    sys.exit(main())
