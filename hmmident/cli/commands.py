"""What each command does."""

import json
import os
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import hmmident as hi
from hmmident.cli.status import Status
from hmmident.errors import HmmidentError, ModelError, quoted, suggestion
from hmmident.models import Cohorts, Model
from hmmident.results import count, listing, plain, printable


class Outcome(NamedTuple):
    status: Status
    report: Callable[[], list[Any]]
    """The results and sentences to print, a paragraph each."""
    data: Callable[[], dict[str, Any]]
    to_save: Any = None
    to_draw: Any = None


def _single(status: Status, result: Any, to_save: Any = None, to_draw: Any = None) -> Outcome:
    return Outcome(status, lambda: [result], result.to_dict, to_save, to_draw)


@contextmanager
def _naming(path: str) -> Iterator[None]:
    try:
        yield
    except ModelError as error:
        raise ModelError(str(error) if path in str(error) else f"{path}: {error}") from None


def _read(path: str) -> Any:
    with _naming(path):
        return hi.load(path)


def _given(options: Namespace) -> Any:
    """The model, or the family, from its file or its matrices."""
    matrices = [options.transition, options.emission, options.initial, options.convention]
    if options.model and any(matrices):
        raise ModelError("Give either MODEL or --transition and --emission, not both.")
    if options.model:
        return _read(options.model)
    if not (options.transition and options.emission):
        raise ModelError("Give a model file, or --transition and --emission.")
    return hi.io.read_matrices(*matrices[:3], convention=options.convention or "row")


def _models(options: Namespace, *, families: bool = False) -> list[Any]:
    """The command's models with the values of ``--set``. Where no family is wanted, its base model stands for it."""
    found = [_read(options.model), _read(options.other)] if "other" in options else [_given(options)]
    found = [each if families or isinstance(each, Model) else each.base for each in found]
    names = [each.parameters if isinstance(each, Model) else () for each in found]
    for name, _ in options.set:
        if not any(name in own for own in names):
            raise ModelError(f"--set names {quoted(name)}, which is no parameter.{suggestion(name, names[0])}")
    shares = ({name: value for name, value in options.set if name in own} for own in names)
    return [each.with_values(values) if values else each for each, values in zip(found, shares, strict=True)]


def _structure(model: Model, seed: int) -> Any:
    """The model's structure, or a sentence on why there is none: its limits must not cost the user the verdict."""
    try:
        found = hi.structure(model, rng=seed)
        found.faults  # noqa: B018 - the costly part of the report
    except HmmidentError as error:
        return printable(f"Whether all states are needed was not examined. {error}")
    return found


def check(options: Namespace) -> Outcome:
    if options.length is not None and options.samples is None:
        raise ModelError('--length goes with --samples. For short sequences alone, give the model a "length".')
    (model,) = _models(options)
    found = hi.identifiability(model, options.known_initial, options.zeros, rng=options.seed)
    parts: dict[str, Any] = {"identifiability": found}
    if not isinstance(model, Cohorts) and not model.time_varying:
        parts["structure"] = _structure(model, options.seed)
    if options.samples is not None:
        parts["information"] = hi.information(
            model, options.samples, length=options.length, known_initial=options.known_initial, rng=options.seed
        )

    def report() -> list[Any]:
        # Each result ends with the model's notes, which need saying once.
        lines = "\n\n".join(map(str, parts.values())).split("\n")
        notes = set(map(printable, model.notes))
        return ["\n".join(line for k, line in enumerate(lines) if line not in notes or line not in lines[:k])]

    def data() -> dict[str, Any]:
        extras = {
            name: None if isinstance(part, str) else plain(part) for name, part in parts.items() if part is not found
        }
        return found.to_dict() | extras

    return Outcome(Status.of(found.identifiable), report, data, to_draw=parts.get("information", found))


def compare(options: Namespace) -> Outcome:
    found = hi.compare(*_models(options), tolerance=options.tolerance, time_limit=options.time_limit, rng=options.seed)
    return _single(Status.of(found.equivalent), found)


def minimize(options: Namespace) -> Outcome:
    found = hi.minimize(*_models(options), tolerance=options.tolerance, time_limit=options.time_limit, rng=options.seed)
    return _single(Status.UNDECIDED if found.order is None else Status.YES, found, found.model, found.model)


def align(options: Namespace) -> Outcome:
    found = hi.align(*_models(options))
    return _single(Status.YES, found, found.model)


def design(options: Namespace) -> Outcome:
    from hmmident.local.families import NoFamilyError

    (model,) = _models(options)
    try:
        family = hi.exponential_family(model)
    except NoFamilyError as error:
        return _keep_or_fix(model, str(error), options)
    return Outcome(
        Status.YES, lambda: [family], lambda: {"dimension": family.dimension, "family": plain(family)}, family
    )


def _keep_or_fix(model: Model, reason: str, options: Namespace) -> Outcome:
    found = hi.identifiability(model, rng=options.seed)
    if found.identifiable is None:
        return _single(Status.UNDECIDED, found)
    fix = list(found.parameters_to_fix or ())
    keep = [name for name in found.parameters if name not in set(fix)]
    advice = f"Keep {count(len(keep), 'parameter')}: {listing(keep, 40)}." if keep else "No parameter can be learnt."
    advice += f" Fix {listing(fix, 40)}." if fix else " None needs to be fixed."
    unwritten = [f"There is no family to write to {options.output}."] if options.output else []
    paragraphs = [*map(printable, (reason, advice, *unwritten))]
    return Outcome(Status.YES, lambda: paragraphs, lambda: {"family": None, "reason": reason, "keep": keep, "fix": fix})


def fit(options: Namespace) -> Outcome:
    (model,) = _models(options, families=True)
    reading = {"layout": options.layout, "columns": options.columns, "blank_lines": options.blank_lines}
    with _naming(options.data):
        data = hi.io.read_sequences(options.data, model if isinstance(model, Model) else model.base, **reading)
    choices = {"rng": options.seed, "starts": options.starts, "known_initial": options.known_initial}
    found = hi.fit(model, data.sequences, **data.options, **choices)
    status = Status.INTERRUPTED if found.interrupted else Status.YES if found.converged else Status.UNDECIDED
    return Outcome(status, lambda: [data, found], found.to_dict, found.model, found.model)


def _check_target(path: str, options: Namespace) -> None:
    """Refuse before a long run, not after it."""
    if not os.path.isdir(os.path.dirname(path) or ".") or os.path.isdir(path):
        raise ModelError(f"Cannot write {path}: it is a folder, or its folder does not exist.")
    for name in ("model", "other", "data", "transition", "emission", "initial"):
        source = getattr(options, name, None)
        if source and os.path.exists(path) and os.path.exists(source) and os.path.samefile(path, source):
            raise ModelError(f"{path} is one of the inputs. Write the result to another file.")


def run(options: Namespace) -> tuple[Status, str]:
    """The exit status of a command, and what to print."""
    output, picture = getattr(options, "output", None), getattr(options, "plot", None)
    for path in filter(None, (output, picture)):
        _check_target(path, options)
    if picture:
        hi.plot.check_path(picture)
    command = {each.__name__: each for each in (check, compare, minimize, align, design, fit)}[options.command]
    outcome, written = command(options), []
    if output and outcome.to_save is not None:
        outcome.to_save.save(output)
        written.append(output)
    if picture:
        hi.plot.save(outcome.to_draw, picture)
        written.append(picture)
    if options.json:
        return outcome.status, json.dumps(outcome.data(), allow_nan=False)
    closing = [printable(f"Wrote {listing(written)}.")] if written else []
    return outcome.status, "\n\n".join(map(str, [*outcome.report(), *closing]))
