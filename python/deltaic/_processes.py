"""`settings(parallel=N)`: forked workers, which inherit the function, so that it need not be pickled."""

import multiprocessing
import os
import signal
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path

from deltaic import _core
from deltaic._backlog import POLL_SECONDS, Backlog
from deltaic._caller import Batch, Caller, report


def _drop_store_locks() -> None:
    """A lock lasts while any copy of its descriptor does, and a store must be free once its process is dead."""
    with open(os.devnull) as nothing, suppress(OSError):  # noqa: PTH123
        for descriptor in list(Path("/proc/self/fd").iterdir()):
            target = Path(os.path.realpath(descriptor))
            if target.name == "lock" and target.with_name("catalog.db").exists():
                os.dup2(nothing.fileno(), int(descriptor.name))


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _serve(connection: Connection, caller: Caller, prepare: Callable[[], None]) -> None:
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is for the parent to handle
    prepare()
    _drop_store_locks()
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    while task := connection.recv():
        for batch in task:
            connection.send(caller(batch))


class _Worker:
    """Answers each call by itself, so if it dies, the first unanswered one was running."""

    def __init__(self, caller: Caller, prepare: Callable[[], None]) -> None:
        context = multiprocessing.get_context("fork")
        self.connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, caller, prepare))
        self.unanswered: deque[Batch] = deque()
        self._sent = (0, 0.0)
        with warnings.catch_warnings():
            # The other threads are the store's, and a worker never uses the store.
            warnings.filterwarnings("ignore", ".*multi-threaded", DeprecationWarning)
            self._process.start()
        theirs.close()

    def send(self, task: list[Batch]) -> None:
        self.unanswered.extend(task)
        self._sent = (len(task), time.monotonic())
        with suppress(OSError):  # `collect` finds out
            self.connection.send(task)

    def collect(self, work: _core.Work, backlog: Backlog, with_failures: bool = True) -> bool:
        """Reports the answers that have come, and returns whether the worker is still alive."""
        # A program that the function started may keep the pipe open after the worker's death.
        is_alive = self._process.is_alive()
        while self.unanswered and self.connection.poll():
            try:
                outcomes = self.connection.recv()
            except (EOFError, OSError):
                return False
            self.unanswered.popleft()
            report(work, [outcome for outcome in outcomes if with_failures or outcome.failure is None])
            if not self.unanswered:
                backlog.note_time(self._sent[0], time.monotonic() - self._sent[1])
        return is_alive

    def stop(self) -> str:
        """Returns how it ended. An idle one gets a moment to flush its output."""
        if not self.unanswered:
            self.send([])
            self._process.join(1)
        self._process.kill()
        self._process.join()
        self.connection.close()
        code = self._process.exitcode or 0
        return f"{signal.strsignal(-code)} (signal {-code})" if code < 0 else f"exit status {code}"


def run_in_processes(
    work: _core.Work, caller: Caller, backlog: Backlog, count: int, prepare: Callable[[], None]
) -> None:
    """Each worker calls `prepare` first."""
    workers: list[_Worker] = []
    try:
        while True:
            idle = [worker for worker in workers if not worker.unanswered]
            while (idle or len(workers) < count) and (task := backlog.take()):
                if not idle:
                    workers.append(_Worker(caller, prepare))
                (idle.pop() if idle else workers[-1]).send(task)
            busy = [worker.connection for worker in workers if worker.unanswered]
            if not busy:
                return
            wait(busy, POLL_SECONDS)
            for dead in [worker for worker in workers if not worker.collect(work, backlog)]:
                workers.remove(dead)
                _settle(dead, work, backlog)
            work.keep_up()
    except KeyboardInterrupt:
        for worker in workers:
            # Ctrl-C also reaches the programs that a function starts, so a failure now means nothing.
            worker.collect(work, backlog, with_failures=False)
        raise
    finally:
        for worker in workers:
            worker.stop()


def _settle(dead: _Worker, work: _core.Work, backlog: Backlog) -> None:
    ending = dead.stop()
    running = dead.unanswered.popleft() if dead.unanswered else []
    backlog.put_back(dead.unanswered)
    if len(running) == 1:
        work.fail(running[0][0], f"its worker process died: {ending}")
    else:
        backlog.put_back_singly([running])
