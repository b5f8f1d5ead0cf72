"""What a chain's function is known by from one save to the next."""

from deltaic._caller import Caller
from deltaic._fingerprint import Walk, cannot_be_compared, identify
from deltaic._opened import stamp
from deltaic._other_files import OtherFiles
from deltaic._readers import computed_paths, tests_files, unseen_readers

#: A function may change what it reads, as by filling a cache. By the code that it then has, this holds the code
#: that it started with, and the stamp of each file that it may have filled the cache from.
_earlier: dict[str, tuple[str, dict[str, object]]] = {}


class FunctionCode:
    """The engine calls this as a save starts, so the constants count as they are then."""

    def __init__(self, caller: Caller, version: object) -> None:
        self._caller, self._version = caller, version
        self._started_as: str | None = None

    def __call__(self) -> tuple[str, str]:
        """The code, and what it does not cover."""
        if self._version is not None:
            return f"version {self._version}", ""
        walk = Walk()
        now = walk.identify(self._caller.parts())
        texts = walk.texts | walk.held_texts if unseen_readers(walk) else None
        self._caller.other_files = OtherFiles(texts, tests_files(walk))
        self._caller.has_run = False
        if unknown := now.unknown + computed_paths(walk):
            remedy = "give it version=, and change that whenever the results would"
            return now.code, f"{cannot_be_compared(unknown)}; {remedy}"
        code, files = _earlier.get(now.code, (now.code, {}))
        if any(stamp(path) != was for path, was in files.items()):
            code, files = now.code, {}
        self._caller.other_files.shared.update(files)
        self._started_as = code
        return code, ""

    def end_save(self) -> None:
        """Notes what the function has changed by running."""
        started_as, self._started_as = self._started_as, None
        files, self._caller.other_files = self._caller.other_files, None
        if self._caller.has_run and started_as and files:
            now = identify(*self._caller.parts())
            if now.code != started_as and not now.unknown:
                _earlier[now.code] = started_as, files.shared
