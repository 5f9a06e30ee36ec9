"""The `plimsoll` command."""

import os
import signal
import sys
from typing import NoReturn

from . import _snapshots
from ._errors import InvalidArgument
from ._paths import COMMAND


def main() -> NoReturn:
    """Replaces this process by the command, so that signals and the exit status are the command's own."""
    # Python ignores these two, and `plimsoll run` would hand that on to its program.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    words = sys.argv[1:]
    if next((word for word in words if not word.startswith("-")), None) not in ("report", "replay"):
        os.execv(COMMAND, [str(COMMAND), *words])
    try:
        with _snapshots.converted(words) as variables:
            os.execve(COMMAND, [str(COMMAND), *words], os.environ | variables)
    except InvalidArgument as error:
        print(f"plimsoll: {error}", file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()
