"""The files that functions are given, and folders that only fsspec can reach."""

from __future__ import annotations

import builtins
import hashlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from time import sleep
from typing import IO, Any

from deltaic._arguments import is_a
from deltaic._core import InputError

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
#: File systems differ in what they call these.
_TIME_KEYS = ("LastModified", "last_modified", "mtime", "updated", "modified", "created")
_ETAG_KEYS = ("ETag", "etag", "md5Hash", "sha", "CRC")
#: A chain reads only what is new or edited, so all that a cache could add is an outdated copy.
_CACHES = ("simplecache", "filecache", "blockcache", "cached")

#: What fsspec is given for each folder. It may hold secrets, so it is never stored.
storage_options: dict[str, Mapping[str, Any]] = {}


@dataclass(frozen=True, slots=True)
class File:
    """A file as it was listed. Its content is read only when asked for."""

    #: Below `source`.
    path: str
    size: int
    mtime: datetime
    #: Differs whenever the content does.
    etag: str
    #: The folder that was listed, as an absolute path or a URL.
    source: str

    def open(self, mode: str = "rb", encoding: str | None = None) -> IO[Any]:
        """Opens it for reading. In the mode `"r"` it is UTF-8 text, unless `encoding` says otherwise."""
        if mode not in ("r", "rt", "rb"):
            raise ValueError(f"a listed file is opened for reading, not in the mode {mode!r}")
        address = f"{self.source}/{self.path}"
        text: dict[str, Any] = {} if mode == "rb" else {"encoding": encoding or "utf-8"}
        if "://" not in self.source:
            return builtins.open(address, mode, **text)  # noqa: PTH123
        system, start = _file_system(self.source)
        opened: IO[Any] = system.open(start + self.path, mode, **text)
        return opened

    def read(self) -> bytes:
        """All its bytes."""
        if "://" in self.source:  # one request instead of two
            system, start = _file_system(self.source)
            return bytes(system.cat_file(start + self.path))
        with self.open() as opened:
            return bytes(opened.read())

    def read_text(self, encoding: str = "utf-8") -> str:
        """All its text, with the line ends that it has."""
        return self.read().decode(encoding)


class Lister:
    """Lists the files at an address for one chain."""

    def __init__(self, uri: str, options: Mapping[str, Any] | None) -> None:
        if match := re.search(r"(\w+)://[^/:]*:(?!:)[^/]*@", uri):
            raise InputError(
                f"a {match[1]} address is stored, so it cannot hold a password; pass that in storage_options"
            )
        self.options = dict(options or {})
        # The same folder that the engine takes from the address.
        head, scheme, rest = uri.partition("://")
        inner, chained, container = rest.partition("::")
        self.folder = head + scheme + re.sub(r"(^|/)[^/]*[*?[].*", "", inner).rstrip("/") + chained + container

    def __call__(self, folder: str) -> list[tuple[str, int, int, str]]:
        """The path, size, time and ETag of each file below a URL."""
        try:
            return _list(folder)
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"cannot list {folder}: {error}") from error


def use_options(listers: Iterable[Lister]) -> None:
    """Makes the options of a chain's addresses those by which their files are read."""
    chosen: dict[str, Mapping[str, Any]] = {}
    for lister in listers:
        if chosen.setdefault(lister.folder, lister.options) != lister.options:
            raise InputError(
                f"the chain reads {lister.folder} with two sets of storage_options, and its files could not be "
                "told apart; save each as a dataset of its own"
            )
    storage_options.update(chosen)


def _without_caches(url: str, options: Mapping[str, Any]) -> tuple[str, Mapping[str, Any]]:
    layers = [(layer.partition("://")[0], layer) for layer in url.split("::")]
    if layers[0][0] in _CACHES:  # the options at the top are then the cache's own
        below = {protocol: options[protocol] for protocol, _ in layers if protocol in options}
        options = {**options.get("target_options", {}), **below}
    kept = "::".join(layer for protocol, layer in layers if protocol not in _CACHES)
    return kept, {name: value for name, value in options.items() if name not in _CACHES}


def _is_archive(system: Any) -> bool:
    return is_a(system, "fsspec.archive", "AbstractArchiveFileSystem")


def _file_system(folder: str) -> tuple[Any, str]:
    """The file system, and how the names of the files below the folder start there."""
    url, options = _without_caches(folder, storage_options.get(folder, {}))
    try:
        import fsspec

        system, path = fsspec.url_to_fs(url, **{**options, "use_listings_cache": False})
    except ImportError as error:
        raise InputError(f"cannot read {folder}: {error}; install deltaic[s3], or fsspec and its driver") from error
    start = f"{path.rstrip('/')}/" if path.strip("/") else system.root_marker
    # `tar -c .` starts each name with a dot.
    return system, f"./{start}" if _is_archive(system) and system.ls("", detail=False) == ["."] else start


def _entry(folder: str, path: str, info: Mapping[str, Any]) -> tuple[str, int, int, str]:
    time = next((info[key] for key in _TIME_KEYS if info.get(key) is not None), None)
    etag = next((info[key] for key in _ETAG_KEYS if info.get(key) not in (None, "")), None)
    if time is None and etag is None:
        raise InputError(f"{folder} gives neither a time nor an ETag for {path}, so its changes cannot be seen")
    if isinstance(time, str):
        time = datetime.fromisoformat(time.replace("Z", "+00:00"))
    if not isinstance(time, datetime):
        time = _EPOCH + timedelta(seconds=time or 0)
    time = time.replace(tzinfo=time.tzinfo or timezone.utc)
    micros = (time - _EPOCH) // timedelta(microseconds=1)
    if etag is not None:
        return path, info["size"], micros, str(etag).strip('"')
    # Where times are whole seconds, a second write within that second would leave no trace.
    if time.microsecond == 0 and 0 <= (age := (datetime.now(timezone.utc) - time).total_seconds()) < 1:
        sleep(1 - age)
    return path, info["size"], micros, f"{micros:x}-{info['size']:x}"


def _list(folder: str) -> list[tuple[str, int, int, str]]:
    system, start = _file_system(folder)
    root = start.rstrip("/") or start
    # Object stores page through one flat listing. The others walk, and would pass over what they cannot read.
    is_flat = getattr(system, "async_impl", False)
    found = system.find(root, detail=True, **({} if is_flat else {"on_error": "raise"}))
    if not any(name.startswith(start) for name in found) and not system.isdir(root):
        raise NotADirectoryError("it is a file; name its folder" if found else "there is no such folder")
    entries = []
    for name, info in found.items():
        if info["type"] != "file" or not name.startswith(start) or name.endswith("/"):
            continue
        # Whoever packs an archive can set its times, and often sets them all alike.
        if _is_archive(system) and "CRC" not in info:
            info = {**info, "etag": hashlib.sha256(system.cat_file(name)).hexdigest()[:32]}
        entries.append(_entry(folder, name[len(start) :], info))
    return entries
