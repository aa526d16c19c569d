"""The command line. It uses argparse and imports each analysis on demand, so that a short job starts fast."""

import atexit
import gc
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from hmmident.cli.arguments import parser
from hmmident.cli.status import Status
from hmmident.errors import HmmidentError, UndecidedError


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    options = parser().parse_args(arguments)
    try:
        with _loading(own_process=arguments is None):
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


@contextmanager
def _loading(own_process: bool) -> Iterator[None]:
    """Modules are never garbage, and searching them for it, also at exit, is a tenth of a short command's time."""
    if own_process:
        gc.disable()
        atexit.register(gc.freeze)
    yield
    if own_process:
        gc.freeze()
        gc.enable()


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
