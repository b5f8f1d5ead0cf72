"""Whether code can read anything unseen.

Native code can read files, sockets and the clock. So a step may be skipped only if all that it takes from
libraries is listed here, as known to compute from its arguments alone.
"""

import functools
import os
import re
import sys
from pathlib import Path, PurePath
from typing import Any

from deltaic._fingerprint import Identity, Walk

#: With all that is in them, except the names of `_READERS`.
_PURE_MODULES = """
    _abc _bisect _collections _datetime _decimal _functools _hashlib _heapq _json _operator _struct abc base64 binascii
    bisect builtins calendar cmath collections contextlib copy copyreg csv dataclasses datetime decimal enum fractions
    functools hashlib heapq itertools json logging math numbers operator pathlib pprint re reprlib statistics string
    struct textwrap types typing unicodedata urllib.parse warnings zoneinfo
    deltaic.acc deltaic.agg deltaic._core deltaic._file deltaic._pipeline deltaic._result deltaic._builder
    numpy.linalg polars.datatypes polars.selectors pyarrow.compute pyarrow.types
"""
_READERS = {"builtins.input", "builtins.breakpoint", "pyarrow.compute.random"}
#: These libraries can also read, so only the listed names are taken.
_PURE_NAMES = {
    "deltaic": "acc agg Builder ConflictError Delta Error File InputError QueryError Result Run StoreError step",
    "io": "BytesIO StringIO open",
    "_io": "BytesIO StringIO open",
    "sys": "argv exit maxsize stderr stdout",
    "time": "sleep",
    "os": "environ getenv",
    "posixpath": "basename dirname join normpath split splitext",
    "numpy": """all allclose any arange argmax argmin argsort around array asarray average bincount clip concatenate
        cumsum diff digitize dot dtype e eye full histogram hstack inf interp isin linspace max mean median min nan
        nanmean ndarray newaxis ones percentile pi polyfit prod quantile repeat reshape round searchsorted select sort
        stack std sum unique var vstack where zeros bool_ float32 float64 int8 int16 int32 int64 uint8""",
    "pandas": """Categorical DataFrame Grouper Index NA NaT NamedAgg Series Timedelta Timestamp concat crosstab cut
        date_range get_dummies isna melt merge merge_asof notna pivot_table qcut to_datetime to_numeric to_timedelta""",
    "polars": """DataFrame Expr Series all coalesce col concat concat_list concat_str count date duration element
        exclude first from_arrow from_dict from_dicts from_pandas last len lit max max_horizontal mean min
        min_horizontal struct sum sum_horizontal when""",
    "pyarrow": """Array ChunkedArray RecordBatch Schema Table array binary bool_ chunked_array concat_arrays
        concat_tables date32 decimal128 dictionary duration field float32 float64 int8 int16 int32 int64 large_string
        list_ record_batch scalar schema string struct table timestamp uint8 uint16 uint32 uint64""",
}
#: The objects of these hold their values, so that a fingerprint covers them, unless they are of `_HANDLES`.
_DATA_LIBRARIES = {"numpy", "pandas", "polars", "pyarrow", "dateutil", "pytz", "uuid", "argparse", "_thread"}
_HANDLES = ("pyarrow.parquet", "pyarrow._parquet", "pandas.io", "polars.io", "numpy.random", "numpy.lib")
_CLOCK_METHODS = {"now", "today", "utcnow"}
#: The methods of a path that look at the disk in another way than by opening a file.
_SEEN_OR_WRITING = {"open", "read_bytes", "read_text", "write_bytes", "write_text", "mkdir", "touch", "unlink"}
_DISK_METHODS = {name for name in dir(Path) if name[0] != "_"} - {*dir(PurePath), *_SEEN_OR_WRITING, "replace", "group"}
_DISK_METHODS -= {"absolute", "resolve", "expanduser", "copy", "rename"}
_FILE_TESTS = {"exists", "is_file", "is_dir", "isfile", "isdir", "stat", "getsize", "getmtime", "glob", "rglob"}
#: What takes a path, by its name; and those of them that open it through Python, and so are seen.
_TAKES_PATH = re.compile(r"(\.(read|scan|load|open|imread|connect|sql|query|dataset)\w*|File|Capture|Dataset)$")
_SEEN_READERS = ("PIL.", "yaml.", "numpy.", "deltaic.", "torch.load", "pandas.read_csv", "pandas.read_json")
_STARTS_PROGRAM = ("subprocess.", "os.system", "os.popen")
#: A file's name of which a part is filled in, and the words with which code comes by names that it does not spell.
_NAME_TEMPLATE = re.compile(r"(\{\w*\}|%[sd]|\*)[\w-]*\.[A-Za-z]")
_MAKES_NAMES = {"with_suffix", "with_name", "with_stem", "listdir", "scandir", "iterdir", "walk", "glob", "rglob"}


def _is_pure_module(name: str) -> bool:
    return name not in _READERS and any(f"{name}.".startswith(f"{module}.") for module in _PURE_MODULES.split())


@functools.cache
def _pure_values(library: str) -> list[Any]:
    return [getattr(sys.modules.get(library), name, None) for name in _PURE_NAMES.get(library, "").split()]


def _is_pure(name: str) -> bool:
    module, _, member = name.rpartition(".")
    if _is_pure_module(name) or member in _PURE_NAMES.get(module, "").split():
        return True
    # After `from polars import col`, it goes by the name of the inner module that defines it.
    value = getattr(sys.modules.get(module), member, None)
    is_listed = value is not None and any(value is each for each in _pure_values(name.partition(".")[0]))
    is_type = str(getattr(value, "__module__", "")).startswith("polars.datatypes")
    return is_listed or is_type or type(value).__name__ == "ufunc"


def _is_data(name: str) -> bool:
    is_reader = name.startswith(_HANDLES) or name.rpartition(".")[2].startswith(("read_", "scan_", "load"))
    return _is_pure(name) or (name.partition(".")[0] in _DATA_LIBRARIES and not is_reader)


def unseen_readers(walk: Walk) -> set[str]:
    """What the code takes from libraries that is not known to read nothing."""
    readers = {name for name in walk.named if not _is_pure(name)}
    # A frame's own SQL can read files.
    if "sql" in walk.words and any(re.search(r"\bread_\w+\s*\(", text, re.I) for text in walk.texts | walk.held_texts):
        readers.add("sql()")
    # An object's methods can do whatever its library can.
    return readers or {name for name in walk.types if not _is_data(name)}


def tests_files(walk: Walk) -> bool:
    """Whether the code may ask if a file is there."""
    return not _FILE_TESTS.isdisjoint(walk.words)


def _reads_natively(name: str) -> bool:
    is_seen = name.startswith(_SEEN_READERS) or name.partition(".")[0] in sys.stdlib_module_names
    return name == "sql()" or name.startswith(_STARTS_PROGRAM) or (bool(_TAKES_PATH.search(name)) and not is_seen)


def _is_in_a_folder(template: str) -> bool:
    folder = re.search(r"([\w./-]*\w)/[\w=-]*(\{\w*\}|%[sd]|\*)", template)
    return folder is not None and os.path.isdir(folder[1])  # noqa: PTH112


def computed_paths(walk: Walk) -> list[str]:
    """Nothing shows which file a native reader is given, if the code puts its name together."""
    readers = sorted(filter(_reads_natively, unseen_readers(walk)))
    texts = walk.templates | walk.texts | walk.held_texts if readers else ()
    computes = walk.words & _MAKES_NAMES or any(_NAME_TEMPLATE.search(text) or _is_in_a_folder(text) for text in texts)
    return [f"the files whose paths it computes for {name}" for name in readers if computes]


def identify_step(function: Any) -> Identity:
    """What may read unseen counts as unknown too."""
    walk = Walk()
    code, unknown = walk.identify(function)
    readers = unseen_readers(walk)
    libraries = {name.partition(".")[0] for name in walk.named | walk.types}
    clock_words = walk.words | walk.texts if "pandas" in libraries else walk.words  # `Timestamp("now")`
    readers |= {f"{word}()" for word in clock_words & _CLOCK_METHODS}
    if "pathlib" in libraries:
        readers |= {f"Path.{word}" for word in walk.words & _DISK_METHODS}
    return Identity(code, unknown + [f"what {name} gives" for name in sorted(readers)])
