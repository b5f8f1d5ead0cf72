"""Runs clang-tidy on the C++ sources, or on the units that have a source under the given paths.

usage: tidy.py BUILD_FOLDER [PATH]...

It checks the units that the build compiles, so with a unity build DuckDB's headers are parsed once a layer.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# What the front end needs of GCC's command line.
KEPT_FLAGS = re.compile(r"(?<= )(?:-[ID]\S+|-isystem \S+|-std=\S+)")

Unit = dict[str, str]


def sources(unit: Unit) -> list[Path]:
    """A unity build compiles one generated file, which includes the real ones."""
    file = Path(unit["file"])
    if file.parent.name != "Unity":
        return [file]
    return [Path(source) for source in re.findall(r'#include "(.+)"', file.read_text())]


def findings(unit: Unit) -> str:
    flags = shlex.split(" ".join(KEPT_FLAGS.findall(unit["command"])))
    if "cmake_pch" in unit["command"]:  # clang cannot read GCC's precompiled form of it
        flags += ["-include", f"{ROOT}/cmake/precompiled.hpp"]
    ours = f"--header-filter=^{re.escape(str(ROOT))}/(include|src|tests|build/[^/]+/layers)/"
    command = ["clang-tidy", "--quiet", f"--config-file={ROOT}/.clang-tidy", ours, unit["file"], "--", *flags]
    done = subprocess.run(command, capture_output=True, text=True)
    return (done.stdout or done.stderr) if done.returncode else ""


def main() -> int:
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    under = [Path(path).resolve() for path in sys.argv[2:]] or [ROOT / "src", ROOT / "tests"]
    units = [
        unit
        for unit in json.loads((Path(sys.argv[1]) / "compile_commands.json").read_text())
        if any(source.is_relative_to(path) for source in sources(unit) for path in under)
    ]
    if not units:
        sys.exit("the build compiles no source under those paths")
    units.sort(key=lambda unit: -len(sources(unit)))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        report = "".join(pool.map(findings, units))
    print(report or f"clang-tidy found nothing in {len(units)} units")
    return 1 if report else 0


if __name__ == "__main__":
    sys.exit(main())
