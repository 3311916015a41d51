"""Whole jobs on CUDA against the same jobs on the CPU: on a stand-in GPU, and on a real one where there is one.

`pytest tests/fuse/test_cuda.py -k real_gpu` runs only the latter, and needs neither a C compiler nor ptxas.
"""

import shutil
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import pytest
import stand_in_gpu
import torch
from helpers import ROOT, assert_same_mean, trainer

import rltorch
from rltorch.config import plugins
from rltorch.fuse import cuda
from rltorch.fuse.emit import Emitter
from rltorch.fuse.trace import trace
from rltorch.fuse.trees import tree_leaves

PTXAS = next((p for folder in sys.path for p in Path(folder).glob("nvidia/cuda_nvcc/bin/ptxas")), shutil.which("ptxas"))
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
needs_compiler = pytest.mark.skipif(not stand_in_gpu.COMPILER or sys.platform == "win32", reason="no C compiler")


def soft(nxt):
    return torch.logsumexp(2 * nxt.q, -1) / 2


def weighted_on_the_cpu(nxt):
    return (nxt.q * torch.tensor([0.1, 0.2, 0.3, 0.4])).sum(-1)


# With q_init, values change even where no reward is found.
SMALL = {"env": "noisy_grid", "q_init": 1, "seeds": 3, "steps": 400, "log_points": 2}
BY_EPISODE = {"steps": None, "episodes": 12}
NEEDS = {"custom": {"algo.bootstrap": soft}, "file": {"env.path": "table.csv"}}
ALGOS = [name for name in plugins.built_in("algo") if name != "mc_gpi"]  # it needs a model, and has a job below
ENVS = [*plugins.built_in("env"), *sorted(path.stem for path in (ROOT / "conf/env").glob("*.yaml"))]
PAIRS = [(ALGOS[k % len(ALGOS)], ENVS[k % len(ENVS)]) for k in range(max(len(ALGOS), len(ENVS)))]

ALONE = {f"{a} on {e}": {"algo": a, "env": e} | NEEDS.get(a, {}) | NEEDS.get(e, {}) for a, e in PAIRS}
ALONE |= {
    "episodes": BY_EPISODE | {"algo": "expected_sarsa", "explore": "boltzmann", "lr": "polynomial"},
    "regret": {"env": "bandit", "metrics": ["regret", "optimal_actions"], "explore": "ucb"},
    "grid": {"gamma": [0.5, 0.9], "lr.alpha": [0.1, 0.7], "q_spread": 0.3, "explore.decay": "linear", "seeds": 70},
    "mc_gpi": {"algo": "mc_gpi", "algo.round_steps": 100, "gamma": [0.5, 0.9], "threads": 2},
}
SHARED = {
    "blackjack": BY_EPISODE | {"env": "blackjack", "num_envs": 64, "episodes": 100},
    "visits": {"algo": "sarsa", "num_envs": 5, "explore.decay": "visits", "env": "cliff_walking"},
    "wider than a block": {"algo": "mc_control", "num_envs": 300, "env": "blackjack", "steps": 3000},
    "mc_gpi": {"algo": "mc_gpi", "num_envs": 4, "env": "gridworld"},
}


@pytest.fixture(params=[pytest.param("stand_in", marks=needs_compiler), pytest.param("real_gpu", marks=needs_gpu)])
def on_gpu(request):
    """`rltorch.train` with a GPU. What it returns and saves must be of use on a machine without one."""
    plugged_in = stand_in_gpu.plugged_in if request.param == "stand_in" else nullcontext

    def train(**keys):
        with plugged_in(), patch.object(torch, "save", wraps=torch.save) as save:
            result = rltorch.train(**{"device": "cuda", "backend": "fused"} | keys)
            kept = tree_leaves([vars(result), [call.args[0] for call in save.call_args_list]])
            assert all(x.device.type == "cpu" for x in kept if torch.is_tensor(x))
        return result

    return train


def on_cpu(**keys):
    return rltorch.train(**keys | {"device": "cpu"})


def assert_same(gpu, cpu):
    """What is learned is equal bit for bit. Means over runs and copies may round differently."""
    assert gpu.device.startswith("cuda")
    assert len(torch.cat([cpu.q.flatten(), cpu.v.flatten()]).nan_to_num(1).unique()) > 1
    for name in ("q", "v", "actions", "visited", "tables", "history", "episode_return", "episode_length"):
        learned = {name: getattr(gpu, name)}, {name: getattr(cpu, name)}
        torch.testing.assert_close(*learned, rtol=0, atol=0, equal_nan=True)
    torch.testing.assert_close(gpu.metrics, cpu.metrics, equal_nan=True)
    curves = [{name: c[1:] for name, c in r.curves.items() if name != "steps_per_second"} for r in (gpu, cpu)]
    torch.testing.assert_close(*curves, equal_nan=True)


@pytest.mark.parametrize("job", ALONE)
def test_a_run_learns_what_it_does_on_the_cpu(on_gpu, job):
    Path("table.csv").write_text("state,action,next_state,probability,reward,terminal\n0,0,0,1,1,0\n0,1,0,1,2,1\n")
    keys = SMALL | ALONE[job]
    assert_same(on_gpu(**keys), on_cpu(**keys))


@pytest.mark.parametrize("job", SHARED)
def test_copies_that_share_a_table_learn_as_well_as_on_the_cpu(on_gpu, job):
    keys = SMALL | {"seeds": 24} | SHARED[job]
    gpu, cpu = on_gpu(**keys), on_cpu(**keys)
    assert_same_mean(gpu.metrics["reward_per_step"], cpu.metrics["reward_per_step"])
    assert_same_mean(gpu.v.nanmean(-1), cpu.v.nanmean(-1))


@pytest.mark.parametrize("keys", [{}, {"algo": "mc_gpi", "algo.round_steps": 100}], ids=str)
def test_a_run_folder_moves_between_devices(on_gpu, keys):
    on_gpu(**SMALL | keys | {"steps": 200, "out": "run"})
    on_cpu(resume="run", steps=300)
    resumed = on_gpu(resume="run", steps=400)
    assert torch.equal(resumed.q, on_cpu(**SMALL | keys).q)
    assert torch.equal(rltorch.load("run").q, resumed.q)


def test_shared_tables_resume_with_their_rounding_carry(on_gpu):
    keys = SMALL | {"env": "blackjack", "lr": "harmonic", "num_envs": 64, "steps": 32_000, "out": "run"}
    first = on_gpu(**keys)
    resumed = on_gpu(resume="run", steps=64_000)
    assert resumed.metrics["q_error"].mean() < first.metrics["q_error"].mean()


@pytest.mark.parametrize("keys", [BY_EPISODE | {"episodes": 2}, {"algo": "mc_control", "steps": 30}], ids=str)
def test_eager_steps_learn_what_they_do_on_the_cpu(on_gpu, keys):
    keys = SMALL | {"q_spread": 1, "backend": "eager"} | keys
    assert_same(on_gpu(**keys), on_cpu(**keys))


def test_a_live_environment_runs_eagerly(on_gpu):
    keys = SMALL | {"env": "frozen_lake", "env.model": "live", "steps": 20, "q_spread": 1, "eval_episodes": 1}
    with pytest.warns(UserWarning, match="eagerly"):
        assert_same(on_gpu(**keys, backend="auto"), on_cpu(**keys))


def test_a_rule_that_makes_a_cpu_tensor_is_refused_or_sent_to_the_cpu(on_gpu):
    keys = SMALL | {"algo": weighted_on_the_cpu, "seeds": 4096, "steps": 20}
    with pytest.raises(rltorch.UserError, match="device"):
        on_gpu(**keys)
    with pytest.warns(UserWarning, match="CPU"):
        result = on_gpu(**keys, device="auto", backend="auto")
    assert (result.device, result.backend) == ("cpu", "fused")
    assert torch.equal(result.q, on_cpu(**keys).q)


@pytest.mark.parametrize(("seeds", "num_envs", "device"), [(4096, 1, "cuda:0"), (1, 4096, "cpu")])
def test_auto_takes_the_gpu_for_many_runs(on_gpu, seeds, num_envs, device):
    keys = SMALL | {"seeds": seeds, "num_envs": num_envs, "steps": 2 * num_envs}
    assert on_gpu(**keys, device="auto").device == device


@needs_gpu
@pytest.mark.parametrize("algo", ["q_learning", "mc_control"])
def test_a_job_that_fills_a_real_gpu(algo):
    keys = {"algo": algo, "env": "cliff_walking", "seeds": 40_000, "steps": 3_000, "log_points": 2, "threads": 4}
    assert_same(rltorch.train(device="cuda", backend="fused", **keys), on_cpu(**keys))


@pytest.mark.skipif(not PTXAS, reason="no ptxas")
@pytest.mark.parametrize("keys", [{"algo": "double_q"}, SHARED["wider than a block"]], ids=str)
def test_ptx_assembles_without_spills(keys):
    built = trainer(seeds=2, **keys).driver
    copies = built.config.num_envs
    ptx = cuda.ptx(Emitter(trace(built.step, built.copies), cuda.plan_for(copies)).source)
    Path("run.ptx").write_text(ptx)
    done = subprocess.run([PTXAS, "-v", "-arch=sm_90", "run.ptx"], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert " 0 bytes spill stores" in done.stderr
    assert "fma." not in ptx  # it would round differently from eager
    assert ("bar" in ptx and "atom." in ptx) == (copies > 1)
