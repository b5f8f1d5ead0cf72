"""Finds, in a function's instructions, what it takes from outside itself."""

import argparse
import builtins
import dis
import os
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from deltaic._libraries import is_library

_ATTRIBUTES = {"LOAD_ATTR", "LOAD_METHOD"}
_FROM_CELLS = {"LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF"}
_FROM_GLOBALS = {"LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"}
_ONE_VALUE = {"LOAD_CONST", "LOAD_SMALL_INT", "LOAD_FAST", "LOAD_FAST_BORROW", "LOAD_GLOBAL", "LOAD_DEREF"}
_WITHOUT_MEANING = {"EXTENDED_ARG", "PUSH_NULL", "PRECALL", "NOP"}
_CALLS = {"CALL", "CALL_FUNCTION", "CALL_METHOD"}
#: These methods of these types give nothing back.
_COLLECTIONS = (list, set, dict, deque, Counter, defaultdict, OrderedDict)
_ADDERS = {"add", "append", "appendleft", "clear", "extend", "insert", "update"}

_Instructions = list[dis.Instruction]


class Read(NamedTuple):
    """A global, an enclosing variable or a built-in, with the attributes that follow it if it is a module."""

    name: str
    value: Any
    #: Its full name, if it was taken from a library's module.
    in_library: str = ""


class Variable(NamedTuple):
    """One variable of the environment."""

    name: str


class Import(NamedTuple):
    """A statement inside the function."""

    module: str
    names: tuple[str, ...]
    level: int


def code_objects(code: CodeType) -> Iterator[CodeType]:
    """`code`, and that of the functions and comprehensions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from code_objects(constant)


def joined_texts(code: CodeType) -> Iterator[str]:
    """The texts that an f-string or `+` joins with a value, each with `{}` where the value may be."""
    steps = list(dis.get_instructions(code))
    for i, step in enumerate(steps):
        if step.opname != "LOAD_CONST" or not isinstance(step.argval, str):
            continue
        after = steps[i + 1 : i + 3]
        joins = [each.opname.startswith(("FORMAT_", "BINARY_ADD")) or each.argrepr in ("+", "+=") for each in after]
        if steps[i - 1].opname.startswith("FORMAT_") or joins[0]:
            yield "{}" + step.argval
        if step.argval.count("/") and (any(joins) or any(each.opname == "BUILD_STRING" for each in steps[i:])):
            yield step.argval + "{}"


def _after_a_value(rest: _Instructions) -> _Instructions:
    """What follows a constant, or a variable and its attributes. Empty if `rest` starts otherwise."""
    if not rest or rest[0].opname not in _ONE_VALUE:
        return []
    return next((rest[i:] for i in range(1, len(rest)) if rest[i].opname != "LOAD_ATTR"), [])


def _is_only_written(name: str, value: Any, rest: _Instructions) -> bool:
    """Whether nothing is learnt from the value just loaded, as in `log.append(x)`, `n += 1` and `n[0] += 1`."""
    after = _after_a_value(rest)
    if type(value) in (int, float):
        is_stored = len(after) > 1 and after[1].opname in ("STORE_GLOBAL", "STORE_DEREF") and after[1].argval == name
        return is_stored and after[0].opname.startswith(("BINARY_", "INPLACE_"))
    if isinstance(value, (SimpleNamespace, argparse.Namespace)):
        return rest[0].opname == "STORE_ATTR"
    if type(value) not in _COLLECTIONS:
        return False
    if rest[0].opname in _ATTRIBUTES:
        return rest[0].argval in _ADDERS
    return bool(after) and (
        after[0].opname in ("DUP_TOP_TWO", "STORE_SUBSCR") or (after[0].opname, after[0].arg) == ("COPY", 2)
    )


def _variable_in(value: Any, rest: _Instructions) -> Variable | None:
    """The name in `os.environ["NAME"]`, `os.environ.get("NAME", 1)` and `os.getenv("NAME")`."""
    is_called = value is os.getenv
    if value is os.environ and rest[0].opname in _ATTRIBUTES and rest[0].argval == "get":
        is_called, rest = True, rest[1:]
    if rest[0].opname != "LOAD_CONST" or not isinstance(rest[0].argval, str):
        return None
    if is_called:
        ends = ((rest[1:], 1), (_after_a_value(rest[1:]), 2))
        is_whole = any(end and end[0].opname in _CALLS and end[0].arg == count for end, count in ends)
    else:
        is_whole = value is os.environ and (rest[1].opname == "BINARY_SUBSCR" or rest[1].argrepr == "[]")
    return Variable(rest[0].argval) if is_whole else None


def _follow(name: str, value: Any, rest: _Instructions) -> Read | Variable | None:
    """Of a module or a namespace, only the attribute counts that the function names."""
    in_library = ""
    while isinstance(value, (ModuleType, SimpleNamespace, argparse.Namespace)) and rest[0].opname in _ATTRIBUTES:
        attribute = rest[0].argval
        if isinstance(value, ModuleType) and is_library(value):
            in_library = f"{value.__name__}.{attribute}"
            value = getattr(value, attribute, None)
        elif attribute in vars(value):
            value = vars(value)[attribute]
        else:
            break
        name, rest = f"{name}.{attribute}", rest[1:]
    if _is_only_written(name, value, rest):
        return None
    return _variable_in(value, rest) or Read(name, value, in_library)


def _cells_of(function: FunctionType) -> dict[str, Any]:
    cells = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            cells[name] = cell.cell_contents
    return cells


def uses(function: FunctionType) -> Iterator[Read | Variable | Import]:
    """In the order of the code, and as often as it has them."""
    cells = _cells_of(function)
    outer = {**vars(builtins), **function.__globals__}
    for code in code_objects(function.__code__):
        steps = [each for each in dis.get_instructions(code) if each.opname not in _WITHOUT_MEANING]
        for i, step in enumerate(steps):
            scope: Mapping[str, Any] = cells if step.opname in _FROM_CELLS else {}
            if step.opname in _FROM_GLOBALS:
                scope = outer
            if step.opname == "IMPORT_NAME":
                yield Import(step.argval, tuple(steps[i - 1].argval or ()), steps[i - 2].argval)
            elif scope and step.argval in scope:
                value = scope[step.argval]
                if use := _follow(step.argval, value, steps[i + 1 : i + 24] + steps[-1:] * 2):
                    is_tested = isinstance(use, Read) and use.value is os.environ and _is_searched(steps, i)
                    yield Variable(steps[i - 1].argval) if is_tested else use


def _is_searched(steps: _Instructions, i: int) -> bool:
    """Whether the value that is loaded at `i` is the right side of `"NAME" in value`."""
    after = _after_a_value(steps[i : i + 4])
    is_named = i > 0 and steps[i - 1].opname == "LOAD_CONST" and isinstance(steps[i - 1].argval, str)
    return is_named and not steps[i].is_jump_target and bool(after) and after[0].opname == "CONTAINS_OP"


def state_taken_by(statement: Import, names: set[str]) -> list[Any]:
    """The settings of the process that a function with these `names` may reach through an import of its own."""
    settings: dict[str, dict[str, Any]] = {
        "os": {"environ": os.environ, "getenv": os.environ},
        "sys": {"argv": sys.argv},
    }
    return [value for name, value in settings.get(statement.module.partition(".")[0], {}).items() if name in names]
