"""``load``: from a path to what the file holds."""

import os
from typing import Any

from hmmident.errors import ModelError
from hmmident.files import PathLike
from hmmident.io.formats import as_model, is_family, read_file


def load(path: PathLike) -> Any:
    """The model in a file: JSON in the format ``hmmident/1``, ``.npz``, ``.mat``, PRISM or ChromHMM.

    A JSON file with the key ``generators`` gives an exponential family.

    >>> import hmmident as hi, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     hi.HMM([[0.9, 0.1], [0.5, 0.5]], [[1, 0], [0.5, 0.5]]).save(f"{folder}/model.json")
    ...     load(f"{folder}/model.json")
    <HMM: 2 states, 2 symbols, stationary, exact>
    """
    if not isinstance(path, str | os.PathLike):
        raise ModelError(f"load takes a path, not an object of type {type(path).__name__}. For objects, use convert.")
    content = read_file(path)
    if is_family(content):
        from hmmident.local.families import family_from_dict

        return family_from_dict(content)
    return as_model(content)
