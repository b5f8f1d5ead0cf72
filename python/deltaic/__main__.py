"""The `deltaic` command of the Python package: the native program, inside a process that has Python's connectors."""

import ctypes
import os
import signal
import sys
from pathlib import Path

from deltaic import _core


def main() -> None:
    # `deltaic run pipeline.py` comes back to this interpreter, with its packages.
    os.environ.setdefault("DELTAIC_PYTHON", sys.executable)
    # The program expects signals as a new process has them.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Standard output is for the program's results, and Ray would print its news there.
    sys.stdout = sys.stderr
    program = ctypes.CDLL(str(Path(_core.__file__).with_name("libcommand.so")))
    words = [b"deltaic", *map(os.fsencode, sys.argv[1:])]
    sys.exit(program.deltaic_command(len(words), (ctypes.c_char_p * (len(words) + 1))(*words)))


if __name__ == "__main__":
    main()
