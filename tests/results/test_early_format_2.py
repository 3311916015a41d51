"""Checkpoints with the first layouts of `Model` and `Window` resume to the tables that their own commit reached."""

import tarfile

import pytest
import torch
from helpers import ROOT

import rltorch

ARCHIVE = ROOT / "tests/data/early_format_2.tar.xz"
with tarfile.open(ARCHIVE) as tar:
    FOLDERS = sorted({name.partition("/")[0] for name in tar.getnames()})


@pytest.mark.parametrize("name", FOLDERS)
def test_a_stored_checkpoint_resumes_to_the_same_bits(name):
    with tarfile.open(ARCHIVE) as tar:
        tar.extractall(filter="data")
    expected = torch.load(f"{name}/expected.pt", weights_only=True)
    torch.testing.assert_close(rltorch.train(resume=name, steps=200).q, expected, rtol=0, atol=0)
