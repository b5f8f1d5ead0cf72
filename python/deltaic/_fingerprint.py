"""Names a function by its code and by every value that it can reach, so that any change to those is noticed.

The user's own functions and classes are read through. What a library defines goes by its name and the library's
edition. Any other object is what `pickle` would keep of it. One that cannot be pickled is unknown: the function
then never counts as unchanged.
"""

import copyreg
import enum
import functools
import gc
import hashlib
import logging
import os
import pickle
import sys
import threading
import warnings
from collections.abc import Iterable
from pathlib import PurePath
from types import (
    BuiltinMethodType,
    CodeType,
    FunctionType,
    GetSetDescriptorType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any, NamedTuple

from deltaic._arguments import is_a
from deltaic._bytecode import Import, Read, Variable, code_objects, joined_texts, state_taken_by, uses
from deltaic._libraries import edition, is_installed, is_library

_ATOMS = {type(None), bool, int, float, complex, str, bytes, type(...), type(NotImplemented)}
#: What these hold has no part in a result.
_WITHOUT_EFFECT = (
    logging.Logger,
    logging.Handler,
    type(threading.Lock()),
    type(threading.RLock()),
    threading.Semaphore,
    GetSetDescriptorType,
    MemberDescriptorType,
)
_CACHED_FUNCTION = type(functools.cache(len))
#: With these, code reaches values that it does not name.
_LOOKS_UP_BY_TEXT = {"builtins.eval", "builtins.exec", "builtins.globals", "builtins.__import__"}
_LOOKS_UP_BY_TEXT |= {"importlib.import_module", "runpy.run_path", "runpy.run_module", "sys.modules"}
#: Their pickles say where the rows are, and not what they are.
_LAZY_READERS = ("pyarrow._dataset", "pyarrow._fs", "polars.lazyframe", "dask", "ibis", "ray.data")

#: Among more values than this, as in a vocabulary, a bare word is not taken for the name of a file.
_FEW_VALUES = 100
_SHARED_GENERATORS = (("random", "_inst"), ("numpy.random.mtrand", "_rand"))


class Identity(NamedTuple):
    code: str
    #: What the code does not cover, each as a name and a type.
    unknown: list[str]


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def _is_special(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def _name_in_library(value: Any) -> str | None:
    """The name under which a library's module has this function or class."""
    module, name = getattr(value, "__module__", None), getattr(value, "__qualname__", None)
    if isinstance(value, type) and is_library(module):
        return f"{module}.{name}"
    if not isinstance(module, str) or not isinstance(name, str) or not is_library(module):
        return None
    found: Any = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, part, None)
    return f"{module}.{name}" if getattr(found, "__func__", found) is value else None


class Walk:
    """Digests values, and notes what it meets on the way."""

    def __init__(self) -> None:
        #: By `id`. Each holds its value too, or a temporary one would pass its `id` on to another.
        self._digests: dict[int, tuple[Any, str]] = {}
        self._variable = "the function"
        self.unknown: list[str] = []
        #: The libraries' modules, functions and classes that own code names, and the types of the objects met.
        self.named: set[str] = set()
        self.types: set[str] = set()
        #: Every name and attribute in own code.
        self.words: set[str] = set()
        #: The texts and paths in own code, and in the variables that it reads.
        self.texts: set[str] = set()
        #: Those further inside, as in a dict or an attribute.
        self.held_texts: set[str] = set()
        #: What own code makes longer texts from, with `{}` for the rest.
        self.templates: set[str] = set()

    def identify(self, value: Any) -> Identity:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of what is deprecated, and that the function itself may never reach
            code = _digest(sys.version_info[:2], self._describe(value))
        return Identity(code, list(dict.fromkeys(self.unknown)))

    def _describe(self, value: Any) -> object:
        if type(value) in _ATOMS:
            return value if type(value) is not int or value.bit_length() < 64 else ("int", hex(value))
        if id(value) not in self._digests:
            self._digests[id(value)] = value, f"cycle {len(self._digests)}"
            try:
                digest = _digest(type(value).__name__, self._parts(value))
            except Exception:
                digest = self._give_up(f"a {type(value).__module__}.{type(value).__qualname__}")
            self._digests[id(value)] = value, digest
        return (self._digests[id(value)][1],)

    def _give_up(self, what: str) -> str:
        self.unknown.append(f"{self._variable} ({what})")
        return "unknown"

    def _each(self, values: Iterable[Any]) -> list[object]:
        parts = [value if type(value) in (str, float) else self._describe(value) for value in values]
        is_few = len(parts) <= _FEW_VALUES
        self.held_texts.update(part for part in parts if type(part) is str and (is_few or "." in part or "/" in part))
        return parts

    def _parts(self, value: Any) -> object:
        kind = type(value)
        if kind in (tuple, list):
            return self._each(value)
        if kind in (dict, MappingProxyType):
            return self._each(value), self._each(value.values())
        if isinstance(value, (set, frozenset)):
            # Where members refer to each other, their digests depend on which is met first.
            members = sorted(value, key=lambda each: str(getattr(each, "_name_", getattr(each, "__qualname__", ""))))
            return sorted(map(repr, self._each(members))), self._describe((kind, getattr(value, "__dict__", None)))
        if kind in (bytearray, memoryview, pickle.PickleBuffer):
            return hashlib.sha256(pickle.PickleBuffer(value).raw()).hexdigest()
        if isinstance(value, PurePath):
            self.held_texts.add(str(value))
        if kind is CodeType:
            return self._code(value)
        if isinstance(value, ModuleType):
            return self._module(value)
        if value is os.environ or value is os.getenv or value is os.path.expandvars:
            self.named.add("os.environ")
            return sorted(os.environ.items())
        if isinstance(value, _WITHOUT_EFFECT) or value is sys.stdout or value is sys.stderr:
            return None
        return self._callable(value) if callable(value) else self._object(value)

    def _code(self, code: CodeType) -> object:
        counts = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount
        parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        handlers = getattr(code, "co_exceptiontable", b"")
        return code.co_code, code.co_names, code.co_freevars, counts, parameters, handlers, self._each(code.co_consts)

    def _library(self, name: str) -> object:
        return name, edition(name.partition(".")[0])

    def _module(self, module: ModuleType) -> object:
        if is_library(module):
            self.named.add(module.__name__)
            return self._library(module.__name__)
        if not str(vars(module).get("__file__") or ".py").endswith(".py"):
            return self._give_up(f"the compiled module {module.__name__}")
        members = {name: value for name, value in vars(module).items() if not _is_special(name) or callable(value)}
        return [self._read(Read(f"{module.__name__}.{name}", members[name])) for name in sorted(members)]

    def _callable(self, value: Any) -> object:
        if name := _name_in_library(value):
            self.types.add(name)
            return self._library(name)
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, MethodType):
            return self._each((value.__func__, value.__self__))
        if isinstance(value, BuiltinMethodType) and not isinstance(value.__self__, (ModuleType, type(None))):
            return value.__name__, self._describe(value.__self__)
        if isinstance(value, _CACHED_FUNCTION):
            # It answers from what it holds. Only the collector can show that, among the cache's own parts.
            held = (each.items() if type(each) is dict else [each] for each in gc.get_referents(value))
            entries = [each for part in held for each in part] if value.cache_info().currsize else []
            return self._each([value.__wrapped__, *(each for each in entries if not _is_part_of_a_cache(each))])
        return self._object(value)

    def _function(self, function: FunctionType) -> object:
        if function.__globals__ is vars(functools) and "registry" in vars(function):  # of `singledispatch`
            return self._describe(vars(function)["registry"])
        attributes = {name: value for name, value in vars(function).items() if name != "__wrapped__"}
        own = self._each((function.__code__, function.__defaults__, function.__kwdefaults__, attributes))
        if is_installed(function.__code__.co_filename):  # such as what a decorator returns
            home = str(function.__globals__.get("__name__"))
            self.types.add(f"{home}.{function.__code__.co_name}")
            return own, self._library(home), self._each(cell.cell_contents for cell in function.__closure__ or ())
        words = {word for code in code_objects(function.__code__) for word in code.co_names}
        self.words |= words
        constants = (each for code in code_objects(function.__code__) for each in code.co_consts)
        self.texts |= {each for each in (*constants, *(function.__defaults__ or ())) if isinstance(each, str)}
        self.templates.update(text for code in code_objects(function.__code__) for text in joined_texts(code))
        return own, [self._use(function, use, words) for use in uses(function)]

    def _use(self, function: FunctionType, use: Read | Variable | Import, words: set[str]) -> object:
        if isinstance(use, Read):
            return self._read(use)
        if isinstance(use, Variable):
            return use.name, os.environ.get(use.name)
        if use.level == 0 and is_library(use.module):
            self.named.update([f"{use.module}.{name}" for name in use.names] or [use.module])
            return self._library(use.module), self._each(state_taken_by(use, words))
        try:
            module = __import__(use.module, function.__globals__, None, use.names, use.level)
        except Exception as error:
            if isinstance(error, ModuleNotFoundError) and f"{use.module}.".startswith(f"{error.name}."):
                return "missing"
            self.unknown.append(f"{use.module} (its import raises {type(error).__name__})")
            return "unknown"
        if not use.names:
            return self._read(Read(use.module, module))
        return [self._read(Read(name, getattr(module, name, None))) for name in use.names]

    def _read(self, read: Read) -> object:
        outer, self._variable = self._variable, read.name
        try:
            name = read.in_library or (_name_in_library(read.value) if callable(read.value) else None)
            if name in _LOOKS_UP_BY_TEXT:
                return self._give_up("it can reach any value")
            if name:
                self.named.add(name)
            elif isinstance(read.value, (str, PurePath)):
                self.texts.add(str(PurePath(read.value).parent if read.name == "__file__" else read.value))
            return read.name, self._library(name) if name else None, self._describe(read.value)
        finally:
            self._variable = outer

    def _class(self, cls: type) -> object:
        def counts(name: str, member: Any) -> bool:
            if _is_special(name):  # the others are what libraries derive, and may hold addresses
                is_method = isinstance(member, (FunctionType, classmethod, staticmethod))
                return (is_method and not name.startswith("__annotate")) or name in (
                    "__annotations__",
                    "__pydantic_fields__",
                )
            return name != "_abc_impl"

        members = [(name, member) for name, member in vars(cls).items() if counts(name, member)]
        described = [self._read(Read(f"{cls.__name__}.{name}", member)) for name, member in members]
        return cls.__qualname__, self._each((type(cls), *cls.__bases__)), described

    def _object(self, value: Any) -> object:
        kind = type(value)
        if isinstance(value, property):
            return self._each((value.fget, value.fset))
        if isinstance(value, (classmethod, staticmethod)):
            return self._describe(value.__func__)
        if isinstance(value, functools.cached_property):
            return self._describe(value.func)
        if isinstance(value, enum.Enum) and not is_library(kind.__module__):
            return self._each((kind, value._name_, value._value_))
        if any(value is getattr(sys.modules.get(module), name, None) for module, name in _SHARED_GENERATORS):
            return self._give_up("it draws from a generator that the whole process shares")
        if kind.__module__.startswith(_LAZY_READERS):
            return self._give_up(f"a {kind.__name__}, which reads its rows when it is used")
        if is_a(value, "torch", "Tensor"):  # its pickle holds an address
            data = value.detach().cpu().contiguous().flatten().view(sys.modules["torch"].uint8).numpy()
            return str(value.dtype), tuple(value.shape), self._describe(data)
        if not is_library(kind.__module__) and kind.__base__ is object:
            # Its own `__getstate__` may leave out what matters here.
            slots = [slot for slot in vars(kind).values() if isinstance(slot, MemberDescriptorType)]
            state = [getattr(value, slot.__name__, ...) for slot in slots]
            return self._each((kind, getattr(value, "__dict__", None), *state))
        reduce = copyreg.dispatch_table.get(kind)
        pieces = reduce(value) if reduce else value.__reduce_ex__(5)
        if isinstance(pieces, str):
            if not is_library(getattr(value, "__module__", None) or kind.__module__):
                return self._give_up(f"the compiled or global {pieces}")
            return pieces, self._describe(kind)
        return self._each((kind, *pieces[:3], *(list(items or ()) for items in pieces[3:5])))


def _is_part_of_a_cache(value: Any) -> bool:
    last = value[-1] if type(value) is tuple and value else value
    return isinstance(value, type) or type(last).__name__ == "_lru_list_elem"


def identify(*values: Any) -> Identity:
    return Walk().identify(values)


def cannot_be_compared(unknown: list[str]) -> str:
    """For a message."""
    shown = 3
    more = f" and {len(unknown) - shown} more" if len(unknown) > shown else ""
    return f"{', '.join(unknown[:shown])}{more} cannot be compared with the last run"
