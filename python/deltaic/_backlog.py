"""What the executors that use other processes have in common."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator

from deltaic._caller import Batch

#: How long an executor waits for its workers before it lets the store commit.
POLL_SECONDS = 0.02
#: Long enough to outweigh the cost of sending a task, and short enough to share out the last ones evenly.
_TASK_SECONDS = 0.05
_MOST_CALLS_IN_A_TASK = 256


class Backlog:
    """The calls that are still to be sent, in tasks that grow while the function proves quick."""

    def __init__(self, batches: Iterator[Batch]) -> None:
        self._batches = batches
        self._again: deque[list[Batch]] = deque()
        self._calls = 1

    def take(self) -> list[Batch]:
        """The next task, which is empty if there is none now."""
        return self._again.popleft() if self._again else list(itertools.islice(self._batches, self._calls))

    def put_back(self, task: Iterable[Batch]) -> None:
        if calls := list(task):
            self._again.append(calls)

    def put_back_singly(self, task: Iterable[Batch]) -> None:
        """One of these records may have killed its worker. Alone, it costs no other."""
        self._again.extend([[record]] for batch in task for record in batch)

    def note_time(self, calls: int, seconds: float) -> None:
        fitting = int(_TASK_SECONDS * calls / max(seconds, 1e-6))
        self._calls = max(1, min(fitting, 2 * self._calls, _MOST_CALLS_IN_A_TASK))
