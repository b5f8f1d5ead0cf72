"""What every object that works on a store holds of it."""

from contextlib import AbstractContextManager
from typing import Any

from deltaic import _core


class Handle:
    def __init__(self, native: _core.Store, turn: AbstractContextManager[Any]) -> None:
        self._native = native
        # Unlike the engine's own lock, this one can be held across calls, and Ctrl-C stops a wait for it.
        self._turn = turn
