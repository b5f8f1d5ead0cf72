"""Names a function by what it does, so that a change to its code is noticed and one to its comments is not."""

import argparse
import dis
import functools
import hashlib
import re
import string
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from types import BuiltinMethodType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

_STANDARD_LIBRARY = str(Path(dis.__file__).parent)
_DELTAIC = str(Path(__file__).parent) + "/"
_MUTATORS = {"add", "append", "clear", "extend", "setdefault", "update"}
_LOADS_AN_ATTRIBUTE = {"LOAD_ATTR", "LOAD_METHOD"}
#: Values from these modules print the same in every process.
_PLAIN_MODULES = {"builtins", "datetime", "decimal", "fractions", "pathlib", "uuid", "zoneinfo"}


def code_objects(code: CodeType) -> Iterator[CodeType]:
    """`code`, and that of the functions and comprehensions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from code_objects(constant)


def _changes_it(following: list[dis.Instruction]) -> bool:
    """Whether these instructions change the container just loaded, as `calls.append(x)` and `calls[0] += 1` do."""
    first, last = following[0], following[-1]
    if first.opname in _LOADS_AN_ATTRIBUTE:
        return first.argval in _MUTATORS
    sets_an_item = last.opname in ("DUP_TOP_TWO", "STORE_SUBSCR") or (last.opname, last.arg) == ("COPY", 2)
    return first.opname.startswith("LOAD") and sets_an_item


def _is_namespace(value: Any) -> bool:
    """Whether only those of its attributes count that a function names."""
    if isinstance(value, ModuleType):
        return not _is_library(value)
    return isinstance(value, (SimpleNamespace, argparse.Namespace))


def _is_library(module: ModuleType | None) -> bool:
    if module is None or module.__name__ == "__main__":
        return False
    folders = vars(module).get("__path__") or ["<frozen"]
    return is_installed(vars(module).get("__file__") or next(iter(folders)))


def _outer_values(function: FunctionType) -> dict[str, Any]:
    """The globals and enclosing variables that the function reads. Those that it changes are no constants."""
    cells = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            cells[name] = cell.cell_contents
    values = {}
    assigned: set[str] = set()
    for code in code_objects(function.__code__):
        instructions = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
        for i, instruction in enumerate(instructions):
            name = instruction.argval
            scope = cells if instruction.opname == "LOAD_DEREF" else function.__globals__
            if instruction.opname in ("STORE_GLOBAL", "STORE_DEREF"):
                assigned.add(name)
            if instruction.opname not in ("LOAD_GLOBAL", "LOAD_DEREF") or name not in scope:
                continue
            value, after = scope[name], i + 1
            while _is_namespace(value) and instructions[after].opname in _LOADS_AN_ATTRIBUTE:
                attribute = instructions[after].argval
                name, value, after = f"{name}.{attribute}", vars(value).get(attribute), after + 1
            values[name] = value
            if instructions[after].opname == "STORE_ATTR" and _is_namespace(value):
                assigned.update((name, f"{name}.{instructions[after].argval}"))
            elif not isinstance(value, ModuleType) and _changes_it(instructions[after : after + 2]):
                assigned.add(name)
    return {name: values[name] for name in sorted(values) if name not in assigned}


def _members(cls: type) -> tuple[Any, ...]:
    """The bases, methods and constants of a class. What its methods assign or add to is no constant."""
    methods: list[Any] = []
    constants = {}
    for name, member in vars(cls).items():
        if isinstance(member, property):
            methods.append(member.fget)
        elif isinstance(member, functools.cached_property):
            methods.append(member.func)
        elif isinstance(member, (FunctionType, staticmethod, classmethod)):
            methods.append(getattr(member, "__func__", member))
        elif not name.startswith("__") and not name.endswith("_"):
            constants[name] = member
    for method in methods:
        for code in code_objects(method.__code__) if isinstance(method, FunctionType) else ():
            instructions = list(dis.get_instructions(code))
            for i, each in enumerate(instructions):
                if each.opname == "STORE_ATTR" or (
                    each.opname == "LOAD_ATTR" and _changes_it(instructions[i + 1 : i + 3])
                ):
                    constants.pop(each.argval, None)
    return cls.__bases__, tuple(methods), tuple(constants.items())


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
        if isinstance(value, type) and not _is_library(sys.modules.get(value.__module__)) and self._first_visit(value):
            return value.__qualname__, self.describe(_members(value))
        if isinstance(value, BuiltinMethodType) and isinstance(value.__self__, (re.Pattern, str, dict)):
            return value.__name__, self.describe(value.__self__)
        if hasattr(value, "__wrapped__"):
            return self.describe(value.__wrapped__)
        return getattr(value, "__qualname__", None) or self._describe_plain(value)

    def _describe_plain(self, value: Any) -> object:
        if isinstance(value, re.Pattern):
            return value.pattern, value.flags
        if isinstance(value, string.Template):
            return value.template
        if hasattr(value, "__array_interface__"):
            return self.describe(value.tolist()) if hasattr(value, "tolist") else type(value).__qualname__
        is_open = isinstance(value, (SimpleNamespace, argparse.Namespace)) or not _is_library(
            sys.modules.get(type(value).__module__)
        )
        if is_open and hasattr(value, "__dict__") and self._first_visit(value):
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
