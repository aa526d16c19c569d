"""Other tools' files and objects. Every analysis calls ``convert``, so the readers are imported on first use."""

import os
from collections.abc import Mapping
from importlib import import_module
from typing import Any

from hmmident.errors import ModelError
from hmmident.models import Model
from hmmident.results import Result

_HOMES = {
    "Sequences": "sequences",
    "from_dynamax": "dynamax",
    "from_hmmlearn": "hmmlearn",
    "from_matlab": "matlab",
    "from_pomegranate": "pomegranate",
    "from_sofic": "sofic",
    "read_chromhmm": "chromhmm",
    "read_mat": "arrays",
    "read_matrices": "matrices",
    "read_npz": "arrays",
    "read_prism": "prism",
    "read_sequences": "sequences",
    "schema": "formats",
    "to_hmmlearn": "exports",
    "to_networkx": "exports",
}

__all__ = ["convert", *_HOMES]


def convert(source: Any) -> Any:
    """The hmmident model for ``source``. A model is returned as it is.

    ``source`` is a model of hmmlearn, pomegranate or sofic, the parameters of one of dynamax, a dict in the file
    format, the path of a model file, or a result that holds a model. None of those libraries is imported.

    >>> convert({"transition": [[0.9, 0.1], [0.5, 0.5]], "emission": [[1, 0], [0.5, 0.5]]})
    <HMM: 2 states, 2 symbols, stationary, exact>
    """
    if isinstance(source, Model):
        return source
    if isinstance(source, Result) and isinstance(model := getattr(source, "model", None), Model):
        return model
    if isinstance(source, Mapping | str | os.PathLike):
        from hmmident.io.formats import as_model, read_file

        return as_model(source if isinstance(source, Mapping) else read_file(source))
    for cls in type(source).__mro__:
        if (converter := f"from_{cls.__module__.partition('.')[0]}") in _HOMES:
            return __getattr__(converter)(source)
    listed = isinstance(source, list | tuple) or hasattr(source, "shape")
    hint = "Build one from its matrices with HMM(transition, emission, initial)."
    if not listed:
        hint = "Give a model of hmmident, hmmlearn, pomegranate or sofic, dynamax parameters, a dict or a path."
    raise ModelError(f"An object of type {type(source).__name__} is not a model. {hint}")


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'hmmident.io' has no attribute {name!r}")
    return getattr(import_module(f"hmmident.io.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
