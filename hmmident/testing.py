"""Assertions for users' own test suites. An undecided verdict fails, and the report is the message."""

from typing import Any

from hmmident.results import Result


def assert_equivalent(a: Any, b: Any, **options: Any) -> None:
    """Fail unless two models are the same process. ``options`` go to ``compare``.

    >>> import hmmident as hi
    >>> assert_equivalent(hi.HMM([[1]], [[0.5, 0.5]]), hi.HMM([[0.5, 0.5], [0.5, 0.5]], [[0.9, 0.1], [0.1, 0.9]]))
    """
    __tracebackhide__ = True
    from hmmident.equivalence.comparing.compare import compare

    comparison = compare(a, b, **options)
    _require(comparison.equivalent, comparison)


def assert_identifiable(model: Any, **options: Any) -> None:
    """Fail unless the data determine all of a model's parameters, locally. ``options`` go to ``identifiability``.

    >>> import hmmident as hi
    >>> assert_identifiable(hi.HMM([["1-p", "p"], ["r", "1-r"]], [[1, 0], ["h", "1-h"]]))
    """
    __tracebackhide__ = True
    from hmmident.local.identifiability import identifiability

    found = identifiability(model, **options)
    _require(found.identifiable, found)


def _require(verdict: bool | None, result: Result) -> None:
    __tracebackhide__ = True
    if not verdict:
        raise AssertionError(str(result))
