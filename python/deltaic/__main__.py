"""The `deltaic` command of the Python package: hands over to the native program."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    program = Path(__file__).parent / "bin" / "deltaic"
    # `deltaic run pipeline.py` comes back to this interpreter, with its packages.
    os.environ.setdefault("DELTAIC_PYTHON", sys.executable)
    # Python ignores this signal, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(program, ["deltaic", *sys.argv[1:]])


if __name__ == "__main__":
    main()
