"""Check that emulated aarch64 Linux and Windows learn the same tables as this machine, bit for bit.

    python benchmarks/platforms/run.py [aarch64] [windows]

It runs on x86-64 Linux, and needs micromamba, uv and, by Debian's names:

    qemu-user-static libc6-arm64-cross libstdc++6-arm64-cross wine wine64

Each platform's Python and packages are installed under --home, and kept for the next time.
"""

import argparse
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
PYTHON = "3.11"
TORCH = "torch==2.9.1"  # the oldest series that we allow, whose wheels for both platforms come without CUDA


@dataclass(frozen=True)
class Platform:
    conda_name: str
    uv_name: str
    emulator: tuple[str, ...]
    python: str  # these two are within the installation
    packages: str


PLATFORMS = {
    "aarch64": Platform(
        conda_name="linux-aarch64",
        uv_name="aarch64-manylinux_2_28",
        emulator=("qemu-aarch64-static", "-cpu", "neoverse-n1", "-L", "/usr/aarch64-linux-gnu"),
        python=f"bin/python{PYTHON}",
        packages=f"lib/python{PYTHON}/site-packages",
    ),
    "windows": Platform(
        conda_name="win-64",
        uv_name="x86_64-pc-windows-msvc",
        emulator=("wine",),
        python="python.exe",
        packages="Lib/site-packages",
    ),
}


def install(platform: Platform, folder: Path) -> None:
    if not (folder / platform.python).exists():
        python = ["--platform", platform.conda_name, "--channel", "conda-forge", f"python={PYTHON}"]
        subprocess.run(["micromamba", "create", "--yes", "--quiet", "--prefix", folder, *python], check=True)
    target = ["--python-platform", platform.uv_name, "--python-version", PYTHON, "--target", folder / platform.packages]
    subprocess.run(["uv", "pip", "install", "--quiet", *target, "-r", ROOT / "pyproject.toml", TORCH], check=True)


def train(python: list[Any], output: Path) -> dict[str, Any]:
    variables = {
        "PYTHONPATH": str(ROOT),
        "WINEPREFIX": str(output.parent / "wine"),
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "ucrtbase=n,b",  # the C library beside python.exe, since Wine's own lacks some of it
        "KMP_AFFINITY": "disabled",  # Wine lacks a call with which OpenMP pins its threads
    }
    command = [*python, HERE / "jobs.py", output.name]
    # All three streams are pipes, since Python under Wine does not start with a file for one.
    done = subprocess.run(command, cwd=output.parent, env=os.environ | variables, input=b"", capture_output=True)
    if done.returncode:
        sys.exit(f"{python[-1]} failed:\n{done.stderr.decode(errors='replace')}")
    return json.loads(output.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("platforms", nargs="*", help="all of them, if none is named")
    parser.add_argument("--home", type=Path, default=Path.home() / ".cache/rltorch-platforms")
    arguments = parser.parse_args()
    if unknown := set(arguments.platforms) - set(PLATFORMS):
        parser.error(f"{unknown.pop()} is not one of {', '.join(PLATFORMS)}")
    home = arguments.home.resolve()
    home.mkdir(parents=True, exist_ok=True)

    native = train([sys.executable], home / "native.json")
    print(f"This machine: {native['about']}", flush=True)
    all_equal = True
    for name in arguments.platforms or PLATFORMS:
        platform = PLATFORMS[name]
        install(platform, home / name)
        emulated = train([*platform.emulator, home / name / platform.python], home / f"{name}.json")
        print(f"{name}: {emulated['about']}")
        for job, digest in emulated["digests"].items():
            equal = digest == native["digests"][job]
            print(f"  {'equal' if equal else 'DIFFERENT':9} {digest}  {job}", flush=True)
            all_equal &= equal
    sys.exit(0 if all_equal else 1)


if __name__ == "__main__":
    main()
