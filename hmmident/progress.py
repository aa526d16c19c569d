"""A progress line for long jobs, shown only on a terminal."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from hmmident.results import printable

QUIET_SECONDS = 0.5


@contextmanager
def progress(title: str) -> Iterator[Callable[[str], None]]:
    """Yield a function that reports the current step. Jobs shorter than ``QUIET_SECONDS`` show nothing."""
    started = time.monotonic()
    on_terminal = sys.stderr is not None and sys.stderr.isatty()
    status: Any = None

    def show(step: str) -> None:
        nonlocal status
        if not on_terminal or time.monotonic() - started < QUIET_SECONDS:
            return
        from rich.console import Console
        from rich.text import Text

        status = status or stack.enter_context(Console(stderr=True).status(""))
        status.update(Text(printable(f"{title}: {step}")))

    with ExitStack() as stack:
        yield show
