"""Stream jobs that run beside a test."""

import json
import signal
import subprocess
import time
from pathlib import Path


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.02)
    return result


def append(name, *records):
    with Path(name).open("a") as file:
        file.write("".join(r if isinstance(r, str) else json.dumps(r) + "\n" for r in records))


def parsed(text):
    return [json.loads(line) for line in text[: text.rfind("\n") + 1].splitlines()]


class Job:
    """The command, with its output in files. Leaving the `with` block kills it."""

    count = 0

    def __init__(self, *args, stdin=subprocess.DEVNULL):
        Job.count += 1
        self._out, self._err = Path(f".job{Job.count}.out"), Path(f".job{Job.count}.err")
        with self._out.open("w") as out, self._err.open("w") as err:
            self.process = subprocess.Popen(["deltaic", *args], stdin=stdin, stdout=out, stderr=err)

    @property
    def output(self):
        return self._out.read_text()

    @property
    def rows(self):
        return parsed(self.output)

    @property
    def errors(self):
        return self._err.read_text()

    def wait_for(self, condition):
        def holds():
            has_ended = self.process.poll() is not None
            result = condition()
            assert result or not has_ended, self.errors
            return result

        return eventually(holds)

    def wait_for_rows(self, count):
        self.wait_for(lambda: len(self.rows) >= count)
        return self.rows

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        assert self.process.wait(60) == 0, self.errors

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.wait()
