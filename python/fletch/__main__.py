"""The `fletch` program."""

import signal
import sys

from . import _fletch


def main() -> int:
    """Runs the command in `sys.argv`, and returns its exit code."""
    # Python's handler only sets a flag, which nothing would look at until the command had ended.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _fletch.run(sys.argv)


if __name__ == "__main__":
    sys.exit(main())
