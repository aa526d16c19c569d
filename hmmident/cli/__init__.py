"""The command line. It uses argparse and imports each analysis on demand, so that a short job starts fast."""

import os
import sys
from collections.abc import Sequence

from hmmident.cli.arguments import parser
from hmmident.cli.status import Status
from hmmident.errors import HmmidentError, UndecidedError


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    options = parser().parse_args(arguments)
    try:
        from hmmident.cli import commands

        status, text = commands.run(options)
        _say(text)
        return status
    except HmmidentError as error:
        from hmmident.algebra.budget import TimeLimitError

        _complain(str(error))
        return Status.UNDECIDED if isinstance(error, UndecidedError | TimeLimitError) else Status.BAD_INPUT
    except KeyboardInterrupt:
        _complain("Interrupted.")
        return Status.INTERRUPTED
    except Exception:
        import traceback

        traceback.print_exc()
        _complain("This is an internal error, not a verdict on the model.")
        return Status.INTERNAL_ERROR


def _say(text: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)
    except BrokenPipeError:
        # The reader has seen enough. Without this, Python's last flush would fail and change the exit status.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _complain(message: str) -> None:
    from hmmident.results import printable

    print(f"hmmident: {printable(message)}", file=sys.stderr)
