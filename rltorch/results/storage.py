"""Files that are either whole or absent, and that hold data and never code."""

import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import torch

from rltorch.errors import UserError

FORMAT = 1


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
        if partial.exists():
            partial.unlink()


class WriteError(UserError):
    """The disk refused a file."""


def write_error(path: Path, cause: OSError) -> WriteError:
    return WriteError(
        f"Cannot write {path}: {cause.strerror}. Files already there are intact: make room, then use resume=FOLDER."
    )


def save(contents: dict[str, Any], path: Path) -> None:
    with writing(path) as file:
        torch.save({"format": FORMAT, **contents}, file)


def read(path: Path, verify: bool = True) -> dict[str, Any]:
    try:
        with zipfile.ZipFile(path) as archive:
            if verify and archive.testzip():
                raise ValueError("a checksum is wrong")
        contents: dict[str, Any] = torch.load(path, map_location="cpu", weights_only=True, mmap=os.name == "posix")
        version = contents.pop("format")
    except Exception:  # a damaged archive or pickle can raise nearly anything
        raise UserError(f"{path} is damaged, or is not rltorch's. Restore it from a copy, or train again.") from None
    if version != FORMAT:
        raise UserError(f"{path} has format {version}, and this rltorch reads format {FORMAT}. Upgrade rltorch.")
    return contents
