"""What a function is known by from one save or refresh to the next."""

import functools
import hashlib
from types import CellType, CodeType, FunctionType, MethodType

from deltaic._caller import Caller
from deltaic._fingerprint import Walk, cannot_be_compared, identify
from deltaic._opened import stamp
from deltaic._other_files import OtherFiles
from deltaic._readers import computed_paths, tests_files, unseen_readers

#: A function may change what it reads, as by filling a cache. By the code that it then has, this holds the code
#: that it started with, and the stamp of each file that it may have filled the cache from.
_earlier: dict[str, tuple[str, dict[str, object]]] = {}


def _outline(value: object) -> object:
    """A function's own code and the plain values that it holds. Unlike its identity, this reads no model."""
    if isinstance(value, FunctionType):
        held = [*(value.__defaults__ or ()), *(cell.cell_contents for cell in _filled(value))]
        return _outline(value.__code__), [each for each in held if isinstance(each, (str, int, float))]
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, [_outline(constant) for constant in value.co_consts]
    if isinstance(value, functools.partial):
        return _outline(value.func), [_outline(each) for each in (*value.args, *value.keywords.values())]
    if isinstance(value, MethodType):
        return _outline(value.__func__)
    return value if isinstance(value, (str, int, float)) else getattr(value, "__qualname__", type(value).__qualname__)


def _filled(function: FunctionType) -> list[CellType]:
    return [cell for cell in function.__closure__ or () if cell != CellType()]


class FunctionCode:
    """The engine calls this as a save starts, so the constants count as they are then."""

    def __init__(self, caller: Caller, version: object) -> None:
        self._caller, self._version = caller, version
        self._started_as: str | None = None

    def __call__(self) -> tuple[str, str, str]:
        """The code; what it does not cover; and for a version, what tells the function from others."""
        if self._version is not None:
            return (
                f"version {self._version}",
                "",
                hashlib.sha256(repr(_outline(self._caller.function)).encode()).hexdigest(),
            )
        walk = Walk()
        now = walk.identify(self._caller.parts())
        texts = walk.texts | walk.held_texts if unseen_readers(walk) else None
        self._caller.other_files = OtherFiles(texts, tests_files(walk))
        self._caller.has_run = False
        if unknown := now.unknown + computed_paths(walk):
            remedy = "give it version=, and change that whenever the results would"
            return now.code, f"{cannot_be_compared(unknown)}; {remedy}", ""
        code, files = _earlier.get(now.code, (now.code, {}))
        if any(stamp(path) != was for path, was in files.items()):
            code, files = now.code, {}
        self._caller.other_files.shared.update(files)
        self._started_as = code
        return code, "", ""

    def end_save(self) -> None:
        """Notes what the function has changed by running."""
        started_as, self._started_as = self._started_as, None
        files, self._caller.other_files = self._caller.other_files, None
        if self._caller.has_run and started_as and files:
            now = identify(*self._caller.parts())
            if now.code != started_as and not now.unknown:
                _earlier[now.code] = started_as, files.shared
