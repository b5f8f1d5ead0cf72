"""The file systems of fsspec, as object stores."""

import contextlib
import errno
import hashlib
import time
import uuid
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import fsspec

from deltaic._arguments import is_a
from deltaic._core import InputError
from deltaic._file import _CACHES, _entry
from deltaic.connectors import Connector, ObjectStore, StoredObject

T = TypeVar("T")

#: In seconds, for a store that asks for fewer requests even after its driver's own retries.
_PAUSES = (0.5, 1, 2, 4, 8)
_MOST_READS = 5
_SERVER_ERRORS = errno.EHOSTUNREACH, getattr(errno, "EREMOTEIO", errno.EIO)


def connector_for(scheme: str) -> Connector | None:
    if scheme not in {*fsspec.available_protocols(), *fsspec.registry} or scheme in ("http", "https", *_CACHES):
        return None
    try:
        driver = fsspec.get_filesystem_class(scheme).__module__.partition(".")[0]
    except ImportError as error:
        raise InputError(f"{scheme}:// needs {'deltaic[s3]' if scheme == 's3' else 'its driver'}: {error}") from error
    return Connector(objects=Objects, package="deltaic[s3]" if driver == "s3fs" else driver)


def _patiently(request: Callable[[], T]) -> T:
    pauses = iter(_PAUSES)
    while True:
        try:
            return request()
        except Exception as error:
            is_throttled = isinstance(error, OSError) and error.errno in (errno.EBUSY, errno.EAGAIN)
            if is_throttled and (pause := next(pauses, None)):
                time.sleep(pause)
                continue
            is_cut_off = any(
                is_a(error, *kind)
                for kind in (
                    ("botocore.exceptions", "ConnectionError"),
                    ("botocore.exceptions", "HTTPClientError"),
                    ("aiohttp", "ClientConnectionError"),
                    ("aiohttp", "ClientPayloadError"),
                )
            )
            has_failed = isinstance(error, OSError) and error.errno in _SERVER_ERRORS
            if is_throttled or is_cut_off or has_failed:
                raise ConnectionError(str(error)) from error
            raise


def _has_digest(file: str, version: str) -> bool:
    """An ETag is often the MD5 of the bytes, which then show their version without a second request."""
    digest = hashlib.md5(usedforsecurity=False)
    if len(version) != 2 * digest.digest_size:
        return False
    with Path(file).open("rb") as content:
        while block := content.read(1 << 20):
            digest.update(block)
    return digest.hexdigest() == version


class Objects(ObjectStore):
    def __init__(self, uri: str) -> None:
        if "::" in uri:
            raise InputError("a source or sink takes no chain of file systems")
        self._system = fsspec.url_to_fs(uri, use_listings_cache=False)[0]
        # Object stores have one flat listing, and show an object only when it is whole. The others have folders.
        self._is_flat = getattr(self._system, "async_impl", False)

    def _path(self, uri: str) -> str:
        return str(self._system._strip_protocol(uri)).rstrip("/")

    @staticmethod
    def _stored(uri: str, info: Mapping[str, Any]) -> StoredObject:
        _, size, _, version = _entry("its file system", uri, info)
        return StoredObject(uri, size, version)

    def list(self, uri: str) -> Iterable[StoredObject] | None:
        path = self._path(uri)
        try:
            found = _patiently(
                lambda: self._system.find(path, detail=True, **({} if self._is_flat else {"on_error": "raise"}))
            )
        except (FileNotFoundError, NotADirectoryError):
            found = {}
        if not found and not self._is_flat and self._system.isfile(path):
            found = {path: self._system.info(path)}
        if not found and not _patiently(lambda: self._system.exists(path.partition("/")[0] if self._is_flat else path)):
            return None
        return [
            self._stored(uri + name[len(path) :], info)
            for name, info in found.items()
            if info["type"] == "file" and not name.endswith("/") and (name == path or name.startswith(f"{path}/"))
        ]

    def get(self, stored: StoredObject, file: str) -> StoredObject | None:
        path = self._path(stored.uri)
        if "?versionId=" in path:
            raise OSError("its name would be taken for a version of another object; rename it")
        # A large object comes in several requests. They are of one version if it is the same before and after.
        for _ in range(_MOST_READS):
            try:
                _patiently(lambda: self._system.get_file(path, file))
                if _has_digest(file, stored.version):
                    return stored
                info = _patiently(lambda: self._system.info(path))
            except FileNotFoundError:
                return None
            if info["type"] != "file":
                return None
            before, stored = stored, self._stored(stored.uri, info)
            if stored == before:
                return stored
        raise ConnectionError("it changes each time that it is read")

    def put(self, file: str, uri: str) -> None:
        path = self._path(uri)
        if self._is_flat:
            _patiently(lambda: self._system.put_file(file, path))
            return
        folder = path.rpartition("/")[0]
        draft = f"{folder}/.{uuid.uuid4().hex}.tmp"
        self._system.makedirs(folder, exist_ok=True)
        self._system.put_file(file, draft)
        self._system.mv(draft, path)

    def remove(self, uri: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            _patiently(lambda: self._system.rm_file(self._path(uri)))
