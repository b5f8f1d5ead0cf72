"""A store's subscriptions and its server."""

from __future__ import annotations

import asyncio
import atexit
import threading
from concurrent.futures import Future

from deltaic import _core
from deltaic._result import Delta

#: Python handles Ctrl-C only between waits.
_LONGEST_WAIT = 0.1


class Subscription:
    """A delta for each version that changes a table or materialized view. Iterate with `for` or `async for`."""

    def __init__(self, native: _core.Subscription) -> None:
        self._native: _core.Subscription | None = native
        self._turn = threading.Lock()
        # A task that is cancelled must not take a delta with it.
        self._reading: asyncio.Future[Delta | None] | None = None

    def poll(self, timeout: float = 0) -> Delta | None:
        """The next delta, or None if none has come within `timeout` seconds."""
        with self._turn:
            native = self._native
            delta = native.next(float(timeout)) if native else None
        return None if delta is None else Delta(delta)

    def close(self) -> None:
        """Ends the iteration, from any thread."""
        native, self._native = self._native, None
        if native:
            native.close()

    def __iter__(self) -> Subscription:
        return self

    def __next__(self) -> Delta:
        while self._native:
            if (delta := self.poll(_LONGEST_WAIT)) is not None:
                return delta
        raise StopIteration

    def __aiter__(self) -> Subscription:
        return self

    async def __anext__(self) -> Delta:
        loop = asyncio.get_running_loop()
        while native := self._native:
            self._reading = self._reading or loop.run_in_executor(None, self.poll)
            delta = await asyncio.shield(self._reading)
            self._reading = None
            if delta is not None:
                return delta
            has_more = asyncio.Event()
            loop.add_reader(native.descriptor(), has_more.set)
            try:
                if not native.is_closed():
                    await has_more.wait()
            finally:
                loop.remove_reader(native.descriptor())
        raise StopAsyncIteration

    def __enter__(self) -> Subscription:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Server:
    """A server that runs in the background, from `Store.serve`, until it or its store is closed."""

    def __init__(self, native: _core.Server) -> None:
        #: Of HTTP and of SQL, both without the token, which is also the password.
        self.address, self.sql_address, self.token, self._greeting = native.describe()
        self._native = native
        self._closing = threading.Lock()
        self._is_closed = False
        self._ended: Future[None] = Future()
        threading.Thread(target=self._run, name="deltaic server", daemon=True).start()
        atexit.register(self.close)

    def _run(self) -> None:
        try:
            self._native.run()
        except _core.Error as error:
            self._ended.set_exception(error)
        else:
            self._ended.set_result(None)

    @property
    def is_running(self) -> bool:
        return not self._ended.done()

    def wait(self) -> None:
        """Until it is closed by another thread, or Ctrl-C."""
        self._ended.result()

    def close(self) -> None:
        """Ends each client's session, and rolls back its open transaction."""
        with self._closing:
            if self._is_closed:
                return
            self._native.stop()
            self._ended.exception()
            self._is_closed = True
            self._native.release()
        atexit.unregister(self.close)
        self.wait()

    def __enter__(self) -> Server:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __str__(self) -> str:
        return self._greeting.rstrip()
