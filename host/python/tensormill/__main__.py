"""The `tensormill` command."""

import signal
import sys

from . import _native


def main() -> int:
    # Python's handler would hold Ctrl-C back until the command had ended.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # -P keeps the current folder, which may hold a stranger's files, off the import path.
    relaunch = [sys.executable, "-P", "-m", "tensormill"]
    return _native.run_command(relaunch, ["tensormill", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
