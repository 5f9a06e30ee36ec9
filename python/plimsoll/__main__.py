"""The `plimsoll` command."""

import os
import signal
import sys
from typing import NoReturn

from ._paths import COMMAND


def main() -> NoReturn:
    """Replaces this process by the command, so that signals and the exit status are the command's own."""
    # Python ignores these two, and `plimsoll run` would hand that on to its program.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(COMMAND, [str(COMMAND), *sys.argv[1:]])


if __name__ == "__main__":
    main()
