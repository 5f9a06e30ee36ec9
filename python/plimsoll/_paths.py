"""Where the package keeps what is not Python."""

from pathlib import Path

from . import _core

# In an editable install this file is in the source tree, and only the extension is in the prefix.
PREFIX = Path(_core.__file__).absolute().parent
COMMAND = PREFIX / "bin" / "plimsoll"


def include_dir() -> Path:
    """The folder for a compiler's `-I`, which holds plimsoll/plimsoll.hpp and plimsoll/plimsoll.h."""
    return PREFIX / "include"


def library_dir() -> Path:
    """The folder for a linker's `-L` and `-rpath`, which holds the library for `-lplimsoll`."""
    return PREFIX / "lib"
