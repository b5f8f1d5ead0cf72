"""The files that a function reads beside those of its records. Its results are good only while they stay."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from deltaic._opened import OpenedFiles, stamp

_LONGEST_PATH = 4096


def _stem(path: str) -> str:
    return path.rpartition("/")[2].partition(".")[0]


def _with_content(texts: Iterable[str]) -> set[str]:
    """Those that name such a file, as absolute paths."""
    stamps = ((text, stamp(text)) for text in texts if len(text) < _LONGEST_PATH)
    return {os.path.abspath(text) for text, now in stamps if now and now.is_file and now.size}  # noqa: PTH100


def _folders_among(texts: set[str]) -> list[Path]:
    return [Path(text) for text in texts if len(text) < _LONGEST_PATH and os.path.isdir(text)]  # noqa: PTH112


def _files_named_in(texts: set[str]) -> set[str]:
    """Each text may be a path, have one among its words as SQL and commands do, or lie in a folder that another is."""
    names = texts | {word for text in texts for word in re.split(r"""[\s'"=,()]+""", text)}
    found = set(names)
    for folder in _folders_among(texts):
        with suppress(OSError):
            entries = {entry.name for entry in folder.iterdir()}
            found |= {f"{folder}/{name}" for name in names if name.lstrip("./").partition("/")[0] in entries}
    return _with_content(found)


class OtherFiles:
    """A file belongs to the records that have its name. Any other may be a model that is loaded only once."""

    def __init__(self, texts: set[str] | None, tests_files: bool) -> None:
        """Native code opens files unseen. If the function has any, the files named in `texts` count as read."""
        self._has_native_code = texts is not None
        self._named_in_code = _files_named_in(texts or set())
        self._folders = _folders_among(texts or set())
        self.tests_files = tests_files
        #: The stamps of the files that any result may depend on.
        self.shared: dict[str, object] = {}
        #: By an argument's text, the files that have its name.
        self._by_name: dict[str, set[str]] = {}

    def may_concern(self, opened: OpenedFiles) -> bool:
        return bool(opened.read or opened.looked_at or self._by_name) or self._has_native_code

    def share_out(self, opened: OpenedFiles, records: list[list[str]]) -> tuple[list[set[str]], set[str]]:
        """Takes the texts of each record of one call. Returns the files of each, and those that are newly shared."""
        if self._has_native_code:
            names = [text for texts in records for text in texts]
            names += [f"{folder}/{name}" for folder in self._folders for name in names]
            opened.assume_read(self._named_in_code | _with_content(names))
            self._named_in_code = set()
        read = opened.inputs()
        shared = read - self.shared.keys()
        for text in (text for texts in records for text in texts):
            if found := {path for path in read if _stem(path) == _stem(text)}:
                self._by_name.setdefault(text, set()).update(found)
                shared -= found
        self.shared.update((path, stamp(path)) for path in shared)
        return [{path for text in texts for path in self._by_name.get(text, ())} for texts in records], shared
