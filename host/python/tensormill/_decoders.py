"""Telling the native module where this Python's libavcodec may be."""

import sys
from importlib.machinery import PathFinder
from pathlib import Path

from . import _native


def announce_folders() -> None:
    """PyAV's wheel comes first, and then conda's environment. PyAV is found but not imported."""
    folders = [Path(sys.prefix, "lib"), Path(sys.base_prefix, "lib")]
    pyav = PathFinder.find_spec("av")
    if pyav and pyav.origin:
        package = Path(pyav.origin).parent
        folders[:0] = package.with_name("av.libs"), package / ".dylibs"
    _native.search_for_libavcodec_in(folders)
