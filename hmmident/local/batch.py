"""Many independent jobs, in this process or on any ``concurrent.futures`` executor."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from functools import partial
from inspect import signature
from typing import Any, TypeVar

import numpy as np

from hmmident.errors import HmmidentError, ModelError, quoted
from hmmident.progress import progress

_Answer = TypeVar("_Answer")


def each(job: Callable[[Any], _Answer], items: Iterable[Any], executor: Executor | None) -> Iterator[_Answer]:
    """``map(job, items)``. Jobs that have not begun are cancelled if the caller stops early."""
    if executor is None:
        yield from map(job, items)
        return
    futures = [executor.submit(job, item) for item in items]
    try:
        for future in futures:
            yield future.result()
    finally:
        for future in futures:
            future.cancel()


def checked_executor(executor: Any) -> Executor | None:
    """An executor, or the one of a Dask client."""
    if hasattr(executor, "get_executor"):
        return executor.get_executor(pure=False)
    if executor is not None and not hasattr(executor, "submit"):
        raise ModelError(f"executor must be a concurrent.futures executor or a Dask client, not {quoted(executor)}.")
    return executor


def batch(
    check: Callable[..., _Answer], models: Iterable[Any], *, executor: Any = None, rng: Any = None, **options: Any
) -> list[_Answer]:
    """``check(model, **options)`` for each model, in order. A tuple stands for several arguments, as for ``compare``.

    A check that takes ``rng`` gets a stream of its own for each model, so a seed gives the same results on any
    ``executor``.

    >>> import hmmident as hi
    >>> coins = [hi.HMM([[1]], [[p, 1 - p]]) for p in (0.5, 1)]
    >>> [round(rate.value, 4) for rate in batch(hi.entropy_rate, coins, rng=0)]
    [0.6931, 0.0]
    """
    arguments = [item if isinstance(item, tuple) else (item,) for item in models]
    seeded = "rng" in signature(check).parameters
    streams = np.random.default_rng(rng).spawn(len(arguments))
    jobs = [(k, own, options | ({"rng": streams[k]} if seeded else {})) for k, own in enumerate(arguments)]
    answers = []
    with progress("Checking") as show:
        for answer in each(partial(_call, check), jobs, checked_executor(executor)):
            answers.append(answer)
            show(f"{len(answers):,} of {len(jobs):,} models")
    return answers


def _call(check: Callable[..., _Answer], job: tuple[int, tuple[Any, ...], dict[str, Any]]) -> _Answer:
    position, arguments, options = job
    try:
        return check(*arguments, **options)
    except HmmidentError as error:
        error.add_note(f"This is item {position} of the batch.")
        raise
