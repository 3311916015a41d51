"""Files that are either whole or absent, and that hold data and never code."""

import errno
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import torch

from rltorch.errors import UserError, out_of_memory

FORMAT = 2


@contextmanager
def writing(path: Path, text: bool = False) -> Iterator[IO[Any]]:
    """Write beside `path`, and take its place only when all is on disk."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(partial, "w", encoding="utf-8", newline="") if text else open(partial, "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except (OSError, RuntimeError) as error:  # torch.save turns a full disk into a RuntimeError
        cause = error if isinstance(error, OSError) else error.__context__
        if not isinstance(cause, OSError):
            raise
        raise write_error(path, cause) from None
    finally:
        with suppress(OSError):
            partial.unlink()


class WriteError(UserError):
    """The disk refused a file."""


def write_error(path: Path, cause: OSError) -> WriteError:
    cure = "Check that its folder exists and can be written to."
    if isinstance(cause, PermissionError):
        cure = "If it is open in another program, close it. Otherwise check its permissions."
    elif cause.errno in (errno.ENOSPC, errno.EDQUOT):
        cure = "Make room on the disk."
    return WriteError(f"Cannot write {path}: {cause.strerror}. {cure}")


def save(contents: dict[str, Any], path: Path) -> None:
    with writing(path) as file:
        torch.save({"format": FORMAT, **contents}, file)


def read(path: Path, verify: bool = True) -> dict[str, Any]:
    """What was saved, and the file's `format`."""
    try:
        with zipfile.ZipFile(path) as archive:
            if verify and archive.testzip():
                raise ValueError("a checksum is wrong")
        contents: dict[str, Any] = torch.load(path, map_location="cpu", weights_only=True, mmap=os.name == "posix")
        version = contents["format"]
    except Exception as error:  # a damaged archive or pickle can raise nearly anything
        if out_of_memory(error):
            raise UserError(f"{path} does not fit in the memory that this process may use.") from None
        raise UserError(f"{path} is damaged, or is not rltorch's. Restore it from a copy, or train again.") from None
    if version not in range(1, FORMAT + 1):
        raise UserError(f"{path} has format {version}, and this rltorch reads up to {FORMAT}. Upgrade rltorch.")
    return contents
