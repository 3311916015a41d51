"""device=auto is never worse than the CPU."""

import pytest
import stand_in_gpu
import torch

import rltorch
from rltorch.training import resources

pytestmark = pytest.mark.skipif(not stand_in_gpu.COMPILER, reason="no C compiler")
WIDE = {"env": "frozen_lake", "seeds": 64, "steps": 40, "log_points": 1}


@pytest.fixture(autouse=True)
def gpu(monkeypatch):
    monkeypatch.setattr(resources, "GPU_COPIES", 64)
    with stand_in_gpu.plugged_in():
        yield


@pytest.mark.parametrize(
    ("keys", "device"),
    [
        ({}, "cuda:0"),
        ({"seeds": 63}, "cpu"),
        ({"seeds": 1, "num_envs": 64, "steps": 64}, "cpu"),
        ({"backend": "eager"}, "cpu"),
    ],
)
def test_the_gpu_takes_only_jobs_that_fill_it(keys, device):
    assert rltorch.train(**WIDE | keys).device == device


def test_a_rule_that_makes_a_cpu_tensor_goes_to_the_cpu():
    with pytest.warns(UserWarning, match="Running on the CPU"):
        result = rltorch.train(algo=lambda nxt: (nxt.q * torch.tensor([0.1, 0.2, 0.3, 0.4])).sum(-1), **WIDE)
    assert (result.device, result.backend) == ("cpu", "fused")


def test_a_card_that_is_too_old_hands_a_resume_to_the_cpu(monkeypatch):
    rltorch.train(**WIDE, q_init=1, out="run")
    with monkeypatch.context() as patch:
        patch.setattr(torch.cuda, "get_device_capability", lambda device: (6, 0))
        with pytest.warns(UserWarning, match=r"Running on the CPU.*capability 6.0"):
            resumed = rltorch.train(resume="run", steps=80)
    assert (resumed.device, resumed.backend) == ("cpu", "fused")
    assert torch.equal(resumed.q, rltorch.train(**WIDE | {"steps": 80}, q_init=1).q)
