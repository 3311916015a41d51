"""Naming the folders that results go in."""

import re
import secrets
import time
from pathlib import Path

from rltorch.errors import UserError


def slug(text: str) -> str:
    """Text as a safe file name."""
    return re.sub(r"[^\w.=,+-]+", "_", text, flags=re.ASCII).strip("._")[:150] or "run"


def fresh(name: str) -> Path:
    """A folder in `runs/` that no other launch will choose."""
    return Path("runs") / f"{time.strftime('%Y%m%d-%H%M%S')}-{slug(name)}-{secrets.token_hex(2)}"


def check_unused(path: Path) -> None:
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        resume = f", or continue the run with resume={path}" * (path / "config.yaml").is_file()
        raise UserError(f"out={path} is not empty, and results are never overwritten. Choose another{resume}.")
