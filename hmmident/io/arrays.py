"""Models stored as named arrays, in NumPy's ``.npz`` and MATLAB's ``.mat`` files."""

import io
import math
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterable
from tokenize import TokenError
from typing import Any

import numpy as np

from hmmident.errors import ModelError, quoted, suggestion
from hmmident.files import MAX_FILE_BYTES, PathLike, read_bytes
from hmmident.io import matfiles
from hmmident.io.matlab import from_matlab
from hmmident.models import Model
from hmmident.models.entries import check_size
from hmmident.models.reading import from_dict
from hmmident.results import listing

_ALIASES = {
    "transition": "transitions transitionmatrix transmat trans tr esttr transest a",
    "emission": "emissions emissionmatrix emissionprob obsmat emis e este estemit emisest b",
    "initial": "initialprobs startprob start prior init pi",
    "rates": "",
    "joint": "",
    "states": "",
    "symbols": "",
}
_KEYS = {alias: key for key, aliases in _ALIASES.items() for alias in (key, *aliases.split())}
_DAMAGED = (ValueError, LookupError, TypeError, ArithmeticError, EOFError, OSError, RuntimeError, StopIteration)
_DAMAGED_PARTS = (zipfile.BadZipFile, zlib.error, struct.error, SyntaxError, TokenError)


def read_npz(path: PathLike) -> Model:
    """The model in the arrays ``transition``, ``emission`` and ``initial``, or their usual other names.

    ``rates``, ``joint``, ``states`` and ``symbols`` are read too. Pickled arrays are refused.
    """
    spec, notes = _unpacked(path, _npz_arrays)
    return from_dict(spec).noted(*notes)


def read_mat(path: PathLike) -> Model:
    """The model in a MATLAB file, named as for ``read_npz``. Without an initial law it starts as MATLAB's models do."""
    spec, notes = _unpacked(path, _mat_arrays)
    if spec.keys() & {"initial", "rates", "joint"}:
        return from_dict(spec).noted(*notes)
    return from_matlab(**spec).noted(*notes)


def _unpacked(path: PathLike, unpack: Callable[[bytes], tuple[Any, Any]]) -> tuple[dict[str, Any], list[str]]:
    content = read_bytes(path)
    try:
        spec, unused = unpack(content)
    except ModelError as error:
        raise ModelError(f"Cannot read {path}: {str(error).removesuffix('.')}.") from None
    except (*_DAMAGED, *_DAMAGED_PARTS):
        raise ModelError(f"Cannot read {path}: it is damaged, or is not what its name says.") from None
    for key, value in spec.items():
        if key in ("states", "symbols"):
            spec[key] = [int(x) if isinstance(x, float) and x.is_integer() else x for x in np.ravel(value).tolist()]
        elif isinstance(value, list) or value.dtype.kind == "U":
            spec[key] = np.ravel(value)[0] if np.size(value) == 1 and key == "initial" else value
    return spec, [f"The file also holds {listing(map(quoted, unused), 6)}, which the model does not use."] * bool(
        unused
    )


def _simplified(name: str) -> str:
    return name.rpartition(".")[2].lower().replace("_", "")


def _chosen(names: Iterable[str]) -> tuple[dict[str, str], list[str]]:
    """For each key of a model, the name of its array; and the names that are left."""
    names, chosen = [name for name in names if name], {}
    for key in _ALIASES:
        found = [name for name in names if _KEYS.get(_simplified(name)) == key]
        found = [name for name in found if _simplified(name) == key] or found
        if len(found) > 1:
            raise ModelError(f"{listing(map(quoted, found), 6)} could each be {key}. Name the right one {key}")
        if found:
            chosen[key] = found[0]
    unused = [name for name in names if name not in chosen.values()]
    if "joint" not in chosen and not ("emission" in chosen and chosen.keys() & {"transition", "rates"}):
        held = listing(map(quoted, names), 8) or "nothing"
        raise ModelError(f"it must hold arrays named transition and emission, or joint, but holds {held}")
    for name in unused[:1000] if "initial" not in chosen else ():
        if suggestion(_simplified(name), ["initial", "startprob"]):
            raise ModelError(f"it has no array named initial, but has {quoted(name)}. Rename or remove that")
    return chosen, unused


def _npz_arrays(content: bytes) -> tuple[dict[str, Any], list[str]]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
        chosen, unused = _chosen(members)
        if sum(members[name].file_size for name in chosen.values()) > MAX_FILE_BYTES:
            raise ModelError(f"it unpacks to more than {MAX_FILE_BYTES >> 20} MiB")
        return {key: _npy_array(archive, members[name]) for key, name in chosen.items()}, unused


def _npy_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
    # zipfile stops at the announced size only for these two methods.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ModelError("it is compressed in a way that NumPy does not write")
    npy, name = np.lib.format, quoted(member.filename.removesuffix(".npy"))
    with archive.open(member) as file:
        header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        shape, _, dtype = header(file)
        if dtype.kind not in "biufU":
            raise ModelError(f"{name} holds pickled objects or other data that is not real numbers or text")
        check_size(name, math.prod(max(size, 1) for size in shape))
        if not 0 < math.prod(shape) * dtype.itemsize <= member.file_size:
            raise ModelError(f"{name} is empty or cut short")
        file.seek(0)
        return npy.read_array(file, allow_pickle=False)


def _mat_arrays(content: bytes) -> tuple[dict[str, Any], list[str]]:
    variables = matfiles.variables(content)
    chosen, unused = _chosen(variables)
    for name in chosen.values():
        if not isinstance(variables[name], np.ndarray | list):
            raise ModelError(f"{quoted(name)} is damaged, or is neither a real matrix nor text")
    return {key: variables[name] for key, name in chosen.items()}, unused
