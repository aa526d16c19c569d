"""``load``: from a path to what the file holds."""

from typing import Any

from hmmident.files import PathLike
from hmmident.models.reading import from_dict, read_json


def load(path: PathLike) -> Any:
    """Read a model file."""
    return from_dict(read_json(path))
