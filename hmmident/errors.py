"""The exceptions that hmmident raises on purpose."""

from collections.abc import Iterable


class HmmidentError(Exception):
    """Base class of every deliberate error."""


class ModelError(HmmidentError, ValueError):
    """A model, file or argument is invalid, or past a size limit."""


class InfeasibleError(HmmidentError, ValueError):
    """No solution meets the constraints. ``least`` is the least feasible value, where there is one."""

    def __init__(self, message: str, least: float | tuple[float, ...] | None = None) -> None:
        super().__init__(message)
        self.least = least


class UndecidedError(HmmidentError):
    """A yes or no was demanded of a result that the arithmetic could not decide."""


def quoted(text: object, limit: int = 60) -> str:
    """A user's text as it may stand in a message: in quotes, shortened, control characters escaped."""
    try:
        text = str(text)
    except (ValueError, RecursionError):  # Python prints no integer of over 4,300 digits
        text = f"<{type(text).__name__}>"
    return repr(text if len(text) <= limit else text[: limit - 3] + "...")


def suggestion(word: object, known: Iterable[str]) -> str:
    """`` Did you mean 'x'?`` for the nearest known word, or nothing when none is near."""
    from difflib import get_close_matches

    nearest = get_close_matches(str(word)[:100], list(known), n=1)
    return f" Did you mean {quoted(nearest[0])}?" if nearest else ""
