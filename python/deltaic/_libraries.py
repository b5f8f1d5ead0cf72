"""Tells the user's own code from what is installed, and names the installed version of a library."""

import functools
import hashlib
import importlib.util
import os
import sys
from pathlib import Path
from types import ModuleType

_PYTHON_AND_DELTAIC = ("<frozen", f"{Path(os.__file__).parent}/", f"{Path(__file__).parent}/")


def is_installed(path: str) -> bool:
    """Whether the file belongs to Python or to an installed package."""
    return path.startswith(_PYTHON_AND_DELTAIC) or "/site-packages/" in path or "/dist-packages/" in path


def _place_of(module: str) -> str | None:
    """The file or folder of a top-level module, which is not imported for this."""
    if loaded := sys.modules.get(module):
        return _place_of_loaded(loaded)
    spec = importlib.util.find_spec(module)
    if spec is None:
        return None
    return spec.origin if spec.has_location else next(iter(spec.submodule_search_locations or ()), None)


def _place_of_loaded(module: ModuleType) -> str | None:
    return vars(module).get("__file__") or next(iter(vars(module).get("__path__") or ()), None)


def is_library(module: ModuleType | str | None) -> bool:
    if isinstance(module, ModuleType):
        place = _place_of_loaded(module)
        return module.__name__ != "__main__" and (is_installed(place) if place else is_library(module.__name__))
    top = (module or "__main__").partition(".")[0]
    if top == "__main__" or not top.isidentifier():
        return False
    place = _place_of(top)
    return is_installed(place) if place else top in sys.stdlib_module_names


@functools.cache
def edition(top: str) -> str:
    """What tells this installation of a top-level module from any other: the hashes of its files."""
    place = _place_of(top)
    if top == "deltaic" or top in sys.stdlib_module_names or place is None:
        return ""
    site = Path(place.removesuffix("/__init__.py")).parent
    starts = (f"{top}/".encode(), f"{top}.".encode())
    # A distribution usually has the name of its module.
    likely = sorted(site.glob(f"{top}-*.dist-info/RECORD"))
    for records in (likely, sorted(site.glob("*.dist-info/RECORD"))):
        lines = (line for record in records for line in record.read_bytes().splitlines())
        if listed := sorted(line for line in lines if line.startswith(starts) and b".pyc," not in line):
            return hashlib.sha256(b"\n".join(listed)).hexdigest()
    files = sorted((site / top).rglob("*.py")) or [Path(place)]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files if file.is_file())).hexdigest()
