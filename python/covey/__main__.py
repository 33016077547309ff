"""The `covey` command, which is a program of its own inside the package."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    # Python ignores these two, and a program that it starts would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    os.execv(Path(__file__).parent / "bin" / "covey", ["covey", *sys.argv[1:]])


if __name__ == "__main__":
    main()
