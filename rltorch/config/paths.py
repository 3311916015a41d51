"""Naming the folders that results go in, and keeping two jobs out of one."""

import re
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rltorch.config.overrides import printable
from rltorch.errors import UserError

RUN, SWEEP, EXPERIMENT = "config.yaml", "sweep.json", "experiment.json"  # each marks a folder of its kind
LOCK = ".lock"
LEFTOVERS = (LOCK, *(f".{name}.partial" for name in (RUN, SWEEP, EXPERIMENT)))  # of a job that was killed at once


def slug(text: str) -> str:
    """Text as a safe file name."""
    return re.sub(r"[^\w.=,+-]+", "_", text, flags=re.ASCII).strip("._")[:150] or "run"


def fresh(name: str) -> Path:
    """A folder in `runs/` that no other launch will choose."""
    return Path("runs") / f"{time.strftime('%Y%m%d-%H%M%S')}-{slug(name)}-{secrets.token_hex(2)}"


def runs_in(folder: Path) -> list[Path]:
    """The run folders in a folder of them, in the order of their numbers."""
    inner = [] if (folder / RUN).exists() else [path.parent for path in folder.glob(f"*/{RUN}")]
    return sorted(inner, key=lambda path: (len(path.name.split("_")[0]), path.name))


def check_unused(path: Path) -> None:
    if path.exists() and (not path.is_dir() or any(file.name not in LEFTOVERS for file in path.iterdir())):
        cure = "Choose another."
        if any((path / name).is_file() for name in (RUN, SWEEP, EXPERIMENT)):
            cure = f"Choose another, or continue with {printable('resume', path)}"
        raise UserError(f"out={path} is not empty, and results are never overwritten. {cure}")


@contextmanager
def held(path: Path, new: bool) -> Iterator[None]:
    """Have a folder to ourselves. The lock ends with the process. A folder that we made goes if it stays empty."""
    import filelock  # it imports asyncio, which --help can do without

    made, lock = not path.exists(), filelock.FileLock(path / LOCK, timeout=0)
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise UserError(f"{path} is in use by another job. Wait for that to end, or stop it.") from None
    except OSError as error:
        raise UserError(f"Cannot use out={path}: {error.strerror}. Choose another folder.") from None
    try:
        if new:
            check_unused(path)
        yield
    finally:
        with suppress(OSError):  # on Windows the release removes it
            (path / LOCK).unlink()
        lock.release()
        if made:
            with suppress(OSError):
                path.rmdir()
