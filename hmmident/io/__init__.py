"""Other tools' files and objects."""

from typing import Any

from hmmident.errors import ModelError
from hmmident.models import Model


def convert(source: Any) -> Any:
    """The hmmident model for another tool's object. A model is returned as it is."""
    if isinstance(source, Model):
        return source
    raise ModelError(f"A {type(source).__name__} is not a model.")
