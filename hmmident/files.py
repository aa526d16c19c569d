"""Reading and writing whole files."""

import os
import unicodedata
from pathlib import Path

from hmmident.errors import ModelError

PathLike = str | os.PathLike[str]

MAX_FILE_BYTES = 1 << 29


def read_bytes(path: PathLike) -> bytes:
    """The content of a file of at most ``MAX_FILE_BYTES``."""
    if "\0" in str(path):
        raise ModelError(f"Cannot read {str(path)!r}: no path holds a null character.")
    try:
        with open(path, "rb") as file:
            content = b"" if os.fstat(file.fileno()).st_size > MAX_FILE_BYTES else file.read(MAX_FILE_BYTES)
            if file.read(1):
                raise ModelError(f"{path} is larger than the limit of {MAX_FILE_BYTES >> 20} MiB.")
            return content
    except OSError as error:
        raise ModelError(f"Cannot read {path}: {error.strerror}.") from None


def read_text(path: PathLike) -> str:
    """The text of a UTF-8 file, with or without a byte-order mark. Accents are composed, so that labels match."""
    try:
        return unicodedata.normalize("NFC", read_bytes(path).decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise ModelError(f"{path} is not UTF-8 text. Save it with the encoding UTF-8.") from None


def write_atomically(path: PathLike, content: str | bytes) -> None:
    """Replace a file with ``content``, or leave it as it was."""
    target = Path(os.path.realpath(path))
    scratch = target.parent / f".{os.urandom(8).hex()}.tmp"
    try:
        if target.exists() and not target.is_file():
            raise ModelError(f"Cannot write {path}: it is not a regular file.")
        with open(scratch, "xb") as file:
            if target.exists():
                scratch.chmod(target.stat().st_mode)
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        scratch.replace(target)
    except OSError as error:
        raise ModelError(f"Cannot write {path}: {error.strerror}.") from None
    finally:
        if os.path.lexists(scratch):
            scratch.unlink()
