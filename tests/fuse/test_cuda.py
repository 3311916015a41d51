"""Without a GPU: the PTX assembles, and the same one-lane lowering is right on the CPU. With one: it runs."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from helpers import TD, assert_same_mean, trainer

import rltorch
from rltorch.fuse import cpu, cuda
from rltorch.fuse.emit import Emitter, Plan
from rltorch.fuse.loop import check_against_eager
from rltorch.fuse.trace import trace

JOBS = [{"algo": algo} for algo in [*TD, "mc_eval", "mc_gpi", "mc_control"]] + [
    {"algo": "expected_sarsa", "explore": "boltzmann", "lr": "polynomial", "env": "maximization_bias", "episodes": 9},
    {"algo": "sarsa", "num_envs": 5, "explore.decay": "visits", "env": "frozen_lake"},
    {"algo": "mc_control", "num_envs": 300, "env": "blackjack"},
]
PTXAS = next((p for folder in sys.path for p in Path(folder).glob("nvidia/cuda_nvcc/bin/ptxas")), shutil.which("ptxas"))
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")


@pytest.mark.skipif(not PTXAS, reason="no ptxas")
@pytest.mark.parametrize("keys", JOBS, ids=str)
def test_ptx_assembles_without_spills(keys):
    built = trainer(seeds=2, **keys).driver
    copies = built.config.num_envs
    ptx = cuda.ptx(Emitter(trace(built.step, built.copies), cuda.plan_for(copies)).source)
    Path("run.ptx").write_text(ptx)
    done = subprocess.run([PTXAS, "-v", "-arch=sm_90", "run.ptx"], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert " 0 bytes spill stores" in done.stderr
    assert ".entry run" in ptx
    assert "fma." not in ptx  # it would round differently from eager
    assert ("bar" in ptx and "atom." in ptx) == (copies > 1)


@pytest.mark.parametrize("keys", JOBS, ids=str)
def test_the_lowering_for_cuda_is_right_on_the_cpu(keys):
    built = trainer(seeds=3, **keys).driver
    copies = built.config.num_envs
    loop = cpu.CpuLoop(
        trace(built.step, built.copies), built.copies, copies, Plan(1, 1, cuda.plan_for(copies).block), 2
    )
    check_against_eager(loop, built.step, steps=40)
    loop.advance(1100)
    assert built.blueprint.estimates()[0].visited(slice(None)).any(1).all()


@needs_gpu
@pytest.mark.parametrize("backend", ["fused", "eager"])
@pytest.mark.parametrize("keys", JOBS, ids=str)
def test_training_on_a_gpu_agrees_with_the_cpu(keys, backend):
    keys = {"seeds": 200} | ({} if "episodes" in keys else {"steps": 1500}) | keys
    on_gpu, on_cpu = rltorch.train(device="cuda", backend=backend, **keys), rltorch.train(device="cpu", **keys)
    assert (on_gpu.backend, on_gpu.steps > 0, on_gpu.q.device.type) == (backend, True, "cpu")
    assert_same_mean(on_gpu.metrics["reward_per_step"], on_cpu.metrics["reward_per_step"])
