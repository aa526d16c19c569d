"""Which reader a model file needs."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hmmident import io
from hmmident.errors import ModelError
from hmmident.files import PathLike, read_text
from hmmident.models import Model
from hmmident.models.reading import from_dict, read_json

_READERS = {".npz": "read_npz", ".mat": "read_mat", ".tra": "read_prism", ".lab": "read_prism"}


def read_file(path: PathLike) -> Any:
    """The model in another tool's file, or the content of a JSON file."""
    suffix = Path(path).suffix.lower()
    if suffix in _READERS:
        return getattr(io, _READERS[suffix])(path)
    if suffix in (".pkl", ".pickle", ".joblib", ".pt"):
        raise ModelError(f"{path} is a pickle, which can run any code. If you trust it, load it and call convert.")
    text = read_text(path)
    if not text.strip():
        raise ModelError(f"{path} is empty.")
    if not text.lstrip().startswith("{") and re.search("probinit|transitionprobs", text, re.IGNORECASE):
        from hmmident.io.chromhmm import parse_chromhmm

        return parse_chromhmm(path, text)
    if suffix != ".json" and "{" not in text:
        raise ModelError(
            f"{path} is not a model file: JSON, .npz, .mat, PRISM or ChromHMM. Tables of numbers go to read_matrices, "
            "or to --transition, --emission and --initial on the command line."
        )
    return read_json(path, text)


def is_family(content: Any) -> bool:
    return isinstance(content, Mapping) and any(str(key).strip().lower() == "generators" for key in content)


def as_model(content: Any) -> Model:
    """The model for what ``read_file`` returns."""
    if is_family(content):
        raise ModelError("With generators this is an exponential family, not a model. Use load(path).model(theta).")
    return content if isinstance(content, Model) else from_dict(content)


def schema() -> dict[str, Any]:
    """The JSON Schema of the format ``hmmident/1``, for editors and validators.

    >>> schema()["title"]
    'hmmident/1'
    """
    return json.loads(read_text(Path(__file__).with_name("hmmident-1.schema.json")))
