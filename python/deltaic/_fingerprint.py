"""Names a function by what it does, so that a change to its code is noticed and one to its comments is not."""

import dis
import functools
import hashlib
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, FunctionType, MethodType
from typing import Any

_STANDARD_LIBRARY = str(Path(dis.__file__).parent)
_DELTAIC = str(Path(__file__).parent) + "/"
_MUTATORS = {"add", "append", "clear", "extend", "setdefault", "update"}
_SETS_AN_ITEM = {"COPY", "DUP_TOP_TWO", "STORE_SUBSCR"}
#: Values from these modules print the same in every process.
_PLAIN_MODULES = {"builtins", "datetime", "decimal", "pathlib", "uuid"}


def code_objects(code: CodeType) -> Iterator[CodeType]:
    """`code`, and that of the functions and comprehensions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from code_objects(constant)


def _changes_it(following: list[dis.Instruction]) -> bool:
    """Whether these instructions change the container just loaded, as `calls.append(x)` and `calls[0] += 1` do."""
    method = following[0].opname in ("LOAD_ATTR", "LOAD_METHOD") and following[0].argval in _MUTATORS
    return method or (following[0].opname.startswith("LOAD") and following[-1].opname in _SETS_AN_ITEM)


def _outer_values(function: FunctionType) -> dict[str, Any]:
    """The globals and enclosing variables that the function reads. Those that it changes are no constants."""
    read: set[str] = set()
    assigned: set[str] = set()
    for code in code_objects(function.__code__):
        instructions = list(dis.get_instructions(code))
        for i, instruction in enumerate(instructions):
            if instruction.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
                (assigned if _changes_it(instructions[i + 1 : i + 3]) else read).add(instruction.argval)
            elif instruction.opname in ("STORE_GLOBAL", "STORE_DEREF"):
                assigned.add(instruction.argval)
    values = {name: function.__globals__[name] for name in read if name in function.__globals__}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            values[name] = cell.cell_contents
        except ValueError:  # not assigned yet
            continue
    return {name: values[name] for name in sorted(values) if name not in assigned}


class Walk:
    """Describes a function with the constants and helpers that it uses. Installed libraries go by name."""

    def __init__(self) -> None:
        self._seen: set[int] = set()
        self.functions: list[FunctionType] = []

    def describe(self, value: Any) -> object:
        if isinstance(value, (list, dict, set)) and not self._first_visit(value):
            return "container"
        if isinstance(value, (tuple, list)):
            return [self.describe(item) for item in value]
        if isinstance(value, (set, frozenset)):
            return sorted(repr(self.describe(item)) for item in value)
        if isinstance(value, dict):
            return self.describe(tuple(value.items()))
        if isinstance(value, CodeType):
            return value.co_code, value.co_names, self.describe(value.co_consts)
        return self._describe_callable(value) if callable(value) else self._describe_plain(value)

    def _first_visit(self, value: object) -> bool:
        count = len(self._seen)
        self._seen.add(id(value))
        return len(self._seen) > count

    def _describe_callable(self, value: Any) -> object:
        if isinstance(value, functools.partial):
            return self.describe((value.func, value.args, tuple(value.keywords.items())))
        if isinstance(value, MethodType):
            return self.describe((value.__func__, value.__self__))
        if isinstance(value, FunctionType) and not is_installed(value.__code__.co_filename):
            if not self._first_visit(value):
                return value.__qualname__
            self.functions.append(value)
            defaults = value.__defaults__, tuple((value.__kwdefaults__ or {}).items())
            return self.describe((value.__code__, defaults, tuple(_outer_values(value).items())))
        if isinstance(value, type) and self._first_visit(value):
            methods = (member for member in vars(value).values() if isinstance(member, FunctionType))
            return value.__qualname__, self.describe(tuple(methods))
        if hasattr(value, "__wrapped__"):
            return self.describe(value.__wrapped__)
        return getattr(value, "__qualname__", None) or self._describe_plain(value)

    def _describe_plain(self, value: Any) -> object:
        module = sys.modules.get(type(value).__module__)
        if hasattr(value, "__array_interface__"):
            return self.describe(value.tolist()) if hasattr(value, "tolist") else type(value).__qualname__
        is_library = (
            module is not None
            and module.__name__ != "__main__"
            and is_installed(getattr(module, "__file__", None) or "<frozen")
        )
        if not is_library and hasattr(value, "__dict__") and self._first_visit(value):
            return self.describe((type(value), vars(value)))
        text = repr(value) if type(value).__module__.partition(".")[0] in _PLAIN_MODULES else "<"
        return type(value).__qualname__ if text.startswith("<") else text


def is_installed(path: str) -> bool:
    """Whether the file belongs to Python or to an installed package."""
    return (
        path.startswith(("<frozen", _STANDARD_LIBRARY, _DELTAIC)) or "site-packages" in path or "dist-packages" in path
    )


def fingerprint(function: Callable[..., Any], *others: object) -> str:
    return digest(Walk().describe((function, *others)))


def digest(description: object) -> str:
    return hashlib.sha256(repr(description).encode()).hexdigest()[:32]
