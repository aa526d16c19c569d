"""Reading the model file format ``hmmident/1``."""

import json
import math
import re
from collections.abc import Mapping
from typing import Any

from hmmident.errors import ModelError, quoted
from hmmident.files import PathLike, read_text
from hmmident.models.chain import Chain
from hmmident.models.designs import MAX_COHORTS, Cohorts, TimeVaryingHMM
from hmmident.models.hmm import HMM, IndexedHMM
from hmmident.models.keys import checked_keys
from hmmident.models.model import Model
from hmmident.models.precision import Precision
from hmmident.models.writing import FORMAT

_MATRICES = ("transition", "emission", "rates", "joint", "steps", "cohorts")
_INHERITED = ("states", "symbols", "convention", "arithmetic", "resolution")
KEYS = (*_MATRICES, "initial", "length", "values", "bounds", *_INHERITED, "format", "description", "$schema")

_JSON_HINTS = {
    r",\s*[]}]": " No comma may follow the last item.",
    r"//|/\*|#|```": ' JSON has no comments or code fences; remarks go under the key "description".',
    r"\S": ' Fractions and names go in double quotes: "1/3", "1-p".',
}


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    seen: dict[str, Any] = {}
    for key, value in pairs:
        if key in seen:
            raise ModelError(f"The key {quoted(key)} stands twice.")
        seen[key] = value
    return seen


def read_json(path: PathLike, text: str | None = None) -> Any:
    """The content of a JSON file. In one that declares exact arithmetic, decimals stay text and lose no digit."""
    text = read_text(path) if text is None else text
    try:
        spec = json.loads(text, object_pairs_hook=_without_repeats)
        if isinstance(spec, dict) and spec.get("arithmetic") == "exact":
            return json.loads(text, parse_float=lambda digits: digits if len(digits) > 16 else float(digits))
        return spec
    except json.JSONDecodeError as error:
        near = text[max(0, error.pos - 15) : error.pos + 15].strip()
        hint = next((hint for sign, hint in _JSON_HINTS.items() if re.search(sign, near)), "")
        place = f"line {error.lineno}, column {error.colno}"
        raise ModelError(f"{path} is not valid JSON: {error.msg} at {place}, near {quoted(near)}.{hint}") from None
    except RecursionError:
        raise ModelError(f"{path} is nested too deeply to be a model.") from None
    except ValueError as error:
        raise ModelError(f"{path}: {error}") from None


def from_dict(spec: Mapping[str, Any]) -> Model:
    """The model that the content of a model file describes.

    >>> from_dict({"format": "hmmident/1", "initial": [1], "transition": [[1]], "emission": [["1/3", "*"]]})
    <HMM: 1 state, 2 symbols, exact>
    """
    spec = _checked("The model", spec)
    if "cohorts" not in spec:
        return _chain(spec)
    _refuse(spec, "cohorts", ("transition", "emission", "rates", "joint", "steps", "initial", "length"))
    if not isinstance(spec["cohorts"], list | tuple) or len(spec["cohorts"]) > MAX_COHORTS:
        raise ModelError(f"cohorts must be a list of 1 to {MAX_COHORTS:,} models.")
    shared, members = {key: spec[key] for key in _INHERITED if key in spec}, []
    for k, member in enumerate(spec["cohorts"]):
        try:
            members.append(_chain(shared | _checked("It", member)))
        except ModelError as error:
            raise ModelError(f"cohorts[{k}]: {error}") from None
    return Cohorts(members, values=spec.get("values"), bounds=spec.get("bounds"), exact=_arithmetic(spec))


def _checked(name: str, spec: Any) -> dict[str, Any]:
    # A later format may have other keys: name the version before any of those.
    version = spec.get("format", FORMAT) if isinstance(spec, Mapping) else FORMAT
    if str(version).strip().lower() != FORMAT:
        raise ModelError(f"The format {quoted(version)} is unknown; this version of hmmident reads {FORMAT!r}.")
    return {key: value for key, value in checked_keys(name, spec, KEYS).items() if value is not None}


def _refuse(spec: Mapping[str, Any], key: str, others: tuple[str, ...]) -> None:
    if clash := next((other for other in others if other in spec), None):
        raise ModelError(f"{key} cannot go with {clash}.")


def _chain(spec: dict[str, Any]) -> Chain:
    options: dict[str, Any] = {
        key: spec[key] for key in ("states", "symbols", "convention", "length", "values", "bounds") if key in spec
    }
    options["exact"] = _arithmetic(spec)
    _refuse(spec, "A cohort", ("cohorts",))
    if "steps" in spec:
        _refuse(spec, "steps", ("transition", "emission", "rates", "joint"))
        return TimeVaryingHMM(spec["steps"], spec.get("initial"), **options)
    if "joint" in spec:
        _refuse(spec, "joint", ("transition", "emission", "rates"))
        return IndexedHMM(spec["joint"], spec.get("initial"), **options)
    if "emission" not in spec or ("transition" in spec) == ("rates" in spec):
        raise ModelError("A model needs emission with either transition or rates; or joint, steps or cohorts.")
    return HMM(spec.get("transition"), spec["emission"], spec.get("initial"), rates=spec.get("rates"), **options)


def _arithmetic(spec: Mapping[str, Any]) -> bool | Precision | None:
    arithmetic = spec.get("arithmetic")
    if str(arithmetic).strip().lower() == "exact":
        _refuse(spec, "Exact arithmetic", ("resolution",))
        return True
    if arithmetic is None and "resolution" not in spec:
        return None
    relative, absolute = (_small_number(key, spec.get(key, 0)) for key in ("arithmetic", "resolution"))
    return Precision(max(relative, 1e-16), absolute)


def _small_number(key: str, value: Any) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not 0 <= number < 1:
        exact = '"exact" or ' if key == "arithmetic" else ""
        raise ModelError(f"{key} must be {exact}a precision below 1, such as 1e-8, not {quoted(value)}.")
    return number
