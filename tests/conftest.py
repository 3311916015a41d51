import signal
import sys
import tempfile

import pytest
import torch
from hypothesis import HealthCheck, settings

from rltorch.cli import main

settings.register_profile(
    "quick", max_examples=25, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")
torch.set_num_threads(1)
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell ignores it for a job in the background


@pytest.fixture(autouse=True)
def own_directory(tmp_path, tmp_path_factory, monkeypatch):
    """Each test works in an empty folder, and the modules that it writes there are forgotten after it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path_factory.mktemp("temporary")))
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for path in tmp_path.glob("*.py"):
        sys.modules.pop(path.stem, None)


@pytest.fixture
def run_command(monkeypatch):
    """Runs a line of arguments in this process."""

    def run(line):
        monkeypatch.setattr(sys, "argv", ["rltorch", *line.split()])
        main()

    return run
