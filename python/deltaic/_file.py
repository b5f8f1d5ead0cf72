"""The files that functions are given, and folders that only fsspec can reach."""

from __future__ import annotations

import builtins
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from typing import IO, Any

from deltaic._core import InputError

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
#: File systems differ in what they call these.
_TIME_KEYS = ("LastModified", "last_modified", "mtime", "updated", "modified", "created")
_ETAG_KEYS = ("ETag", "etag", "md5Hash", "sha")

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
        system, folder = _file_system(self.source)
        opened: IO[Any] = system.open(f"{folder}/{self.path}", mode, **text)
        return opened

    def read(self) -> bytes:
        """All its bytes."""
        if "://" in self.source:  # one request instead of two
            system, folder = _file_system(self.source)
            return bytes(system.cat_file(f"{folder}/{self.path}"))
        with self.open() as opened:
            return bytes(opened.read())

    def read_text(self, encoding: str = "utf-8") -> str:
        """All its text, with the line ends that it has."""
        return self.read().decode(encoding)


def is_remote(uri: str) -> bool:
    return "://" in uri and not uri.startswith("file://")


def register(uri: str, options: Mapping[str, Any] | None) -> None:
    """Notes how to reach the files below an address."""
    scheme, _, rest = uri.rpartition("://")
    user, at, _ = rest.partition("/")[0].rpartition("@")
    if at and ":" in user:
        raise InputError(f"a {scheme} address is stored, so it cannot hold a password; pass that in storage_options")
    if options is not None:
        storage_options[re.sub(r"/[^/]*[*?[].*", "", uri).rstrip("/")] = dict(options)


def _file_system(folder: str) -> tuple[Any, str]:
    options = storage_options.get(folder, {})
    try:
        import fsspec

        system, path = fsspec.url_to_fs(folder, **{**options, "use_listings_cache": False})
    except ImportError as error:
        raise InputError(f"cannot read {folder}: {error}; install deltaic[s3], or fsspec and its driver") from error
    return system, path.rstrip("/")


def _entry(folder: str, path: str, info: Mapping[str, Any]) -> tuple[str, int, int, str]:
    time = next((info[key] for key in _TIME_KEYS if info.get(key) is not None), None)
    etag = next((info[key] for key in _ETAG_KEYS if info.get(key)), None)
    if time is None and etag is None:
        raise InputError(f"{folder} gives neither a time nor an ETag for {path}, so its changes cannot be seen")
    if isinstance(time, str):
        time = datetime.fromisoformat(time.replace("Z", "+00:00"))
    if not isinstance(time, datetime):
        time = _EPOCH + timedelta(seconds=time or 0)
    micros = (time.replace(tzinfo=time.tzinfo or timezone.utc) - _EPOCH) // timedelta(microseconds=1)
    return path, info["size"], micros, str(etag).strip('"') if etag else f"{micros:x}-{info['size']:x}"


def list_remote(folder: str) -> list[tuple[str, int, int, str]]:
    """The path, size, time and ETag of each file below a URL."""
    try:
        system, root = _file_system(folder)
        # Object stores page through one flat listing. The others walk, and would pass over what they cannot read.
        is_flat = getattr(system, "async_impl", False)
        found = system.find(root, detail=True, **({} if is_flat else {"on_error": "raise"}))
        if not any(name.startswith(f"{root}/") for name in found) and not system.isdir(root):
            raise NotADirectoryError("it is a file; name its folder" if found else "there is no such folder")
        return [
            _entry(folder, name[len(root) + 1 :], info)
            for name, info in found.items()
            if info["type"] == "file" and name.startswith(f"{root}/") and not name.endswith("/")
        ]
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"cannot list {folder}: {error}") from error
