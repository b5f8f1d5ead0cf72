"""Runs `async` functions, on an event loop with a thread of its own.

One loop serves the whole process. So a client that is bound to a loop lasts from one run to the next, and the
caller may be inside another loop, as in a notebook.
"""

import asyncio
import functools
import os
import threading
from collections.abc import Callable, Coroutine, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any, TypeVar

_Answer = TypeVar("_Answer")
_POLL_SECONDS = 0.02


@functools.cache
def _loop_of(_process: int) -> asyncio.AbstractEventLoop:
    """A forked child has none of its parent's threads."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="deltaic async", daemon=True).start()
    return loop


def start(call: Coroutine[Any, Any, _Answer]) -> Future[_Answer]:
    return asyncio.run_coroutine_threadsafe(call, _loop_of(os.getpid()))


def run_at_once(
    calls: Iterable[Coroutine[Any, Any, _Answer]],
    most: int,
    take: Callable[[_Answer], None],
    keep_up: Callable[[], None],
) -> None:
    """Has at most `most` calls in flight. `take` gets each answer on this thread, and `keep_up` is called often."""
    flying: set[Future[_Answer]] = set()

    def wait_for_fewer_than(count: int) -> None:
        while len(flying) >= count:
            for done in wait(flying, _POLL_SECONDS, FIRST_COMPLETED).done:
                flying.remove(done)
                take(done.result())
            keep_up()

    try:
        for call in calls:
            flying.add(start(call))
            wait_for_fewer_than(most)
        wait_for_fewer_than(1)
    except KeyboardInterrupt:
        for future in [future for future in flying if not future.cancel()]:
            take(future.result())
        raise
    finally:
        for future in flying:
            future.cancel()
