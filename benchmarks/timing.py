"""Timing whole commands, and printing the figures as Markdown tables."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil

import rltorch

ROOT = Path(__file__).resolve().parent.parent


class Timing(NamedTuple):
    speed: float  # million steps a second
    seconds: float  # of the whole process
    gigabytes: float
    curves: dict
    metrics: dict


def table(*header):
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)


def row(*cells):
    shown = [f"{float(f'{cell:.3g}'):,g}" if isinstance(cell, float) else str(cell) for cell in cells]
    print(f"| {' | '.join(shown)} |", flush=True)


def timed(line, checkout=ROOT):
    """The seconds and peak gigabytes of a whole process."""
    began, peak = time.perf_counter(), 0
    command, variables = (
        [sys.executable, checkout / "train.py", *line.split()],
        os.environ | {"PYTHONPATH": str(checkout)},
    )
    process = psutil.Popen(command, env=variables, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.01)
    error = process.stderr.read().decode()
    if process.returncode and "Unknown key" not in error:
        sys.exit(f"{line}\n{error}")
    return time.perf_counter() - began, peak / 1e9


def ours(line, checkout=ROOT):
    with tempfile.TemporaryDirectory() as folder:
        seconds, gigabytes = timed(f"{line} out={folder}", checkout)
        result = rltorch.load(folder, verify=False)
        return Timing(speed_of(result), seconds, gigabytes, result.step_curves, result.metrics)


def speed_of(result):
    return result.steps / result.train_seconds / 1e6
