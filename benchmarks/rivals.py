"""rltorch against what a user would pick instead. Both sides take turns, and each one's fastest counts."""

import io
import json
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path
from statistics import geometric_mean

from timing import ROOT, ours, row, table

HERE = ROOT / "benchmarks"
ALGOS = ["q_learning", "sarsa", "expected_sarsa", "double_q"]
ENVS = {"taxi": "taxi", "frozenlake8x8": "frozen_lake_8x8", "cliff": "cliff_walking"}
PEERS = ["jax==0.12.2", "gymnasium==1.4.0"]
RELEASE = "652e97c"
TURNS = 3
TAXI = "env=taxi gamma=0.9"
IN_C = {
    "taxi_q": f"{TAXI} algo=q_learning",
    "taxi_4_step_sarsa": f"{TAXI} algo=n_step_sarsa algo.n=4",
    "taxi_sarsa_lambda": f"{TAXI} algo=sarsa_lambda algo.lam=0.9",
    "taxi_dyna_q": f"{TAXI} algo=dyna_q algo.planning_steps=10",
    "taxi_first_visit_mc": f"{TAXI} algo=mc_control algo.starts=env algo.max_length=200",
    "cart_pole_q": "env=cartpole env.bins=[6,6,12,12] env.low=[-2.4,-3,-0.21,-3.5] env.high=[2.4,3,0.21,3.5]",
    "mountain_car_q": "env=mountain_car env.bins=20",
}


def peer_python():
    """An environment of the peers' own. JAX 0.12 needs Python 3.12 or later, and older JAX is no fair peer."""
    home = HERE / ".peers"
    python = home / "bin" / "python"
    if not python.exists():
        if sys.version_info >= (3, 12):
            subprocess.run([sys.executable, "-m", "venv", home], check=True)
        elif shutil.which("micromamba"):
            subprocess.run(
                ["micromamba", "create", "-qy", "-p", home, "-c", "conda-forge", "python=3.13", "pip"], check=True
            )
        else:
            sys.exit("The JAX peer needs Python 3.12 or later: run this with one, or install micromamba.")
    subprocess.run([python, "-m", "pip", "install", "-q", *PEERS], check=True, capture_output=True)
    return python


def peer(python, script, line=""):
    return json.loads(subprocess.check_output([python, HERE / "peers" / script, *line.split()]).splitlines()[-1])


def late_return(curves):
    """The peer's measure: the mean over all the episodes of the last tenth, whichever seed played them."""
    rewards, lengths = (
        curves[name].y[..., -len(curves[name].x) // 10 :] for name in ("reward_per_step", "episode_length")
    )
    return float(rewards.double().sum() / (1 / lengths.double()).nansum())


def jax_line(env, algo, seeds, steps):
    return f"env={ENVS[env]} algo={algo} seeds={seeds} steps={steps} gamma=0.9 env.time_limit=200 device=cpu"


def fastest(timings):
    return max(timings, key=lambda timing: timing.speed)


def conclude(ratios):
    print(f"\nGeometric mean {geometric_mean(ratios):.2f}, lowest {min(ratios):.2f}.")


def against_jax(seeds, steps, envs):
    python, ratios = peer_python(), []
    table("Environment", "Algorithm", "rltorch", "JAX", "Ratio", "Late return: rltorch", "JAX", "GB")
    for env in envs:
        for algo in ALGOS:
            their_line = f"--env {env} --algo {algo} --seeds {seeds} --steps {steps}"
            our_line = jax_line(env, algo, seeds, steps)
            turns = [(peer(python, "bench_jax.py", their_line), ours(our_line)) for _ in range(TURNS)]
            theirs = max((their for their, _ in turns), key=lambda their: their["steps_per_s"])
            mine = fastest(our for _, our in turns)
            late, speed = late_return(mine.curves), theirs["steps_per_s"] / 1e6
            if abs(late - theirs["late_return"]) > (0.05 if seeds > 1 else 0.3) * abs(theirs["late_return"]):
                sys.exit(f"The two sides did not learn alike on {env} with {algo}: {late}, {theirs['late_return']}")
            ratios.append(mine.speed / speed)
            row(ENVS[env], algo, mine.speed, speed, ratios[-1], late, theirs["late_return"], mine.gigabytes)
    conclude(ratios)


def jax():
    against_jax(1024, 2_000_000, ENVS)


def one_seed():
    against_jax(1, 100_000_000, ["taxi"])


def c():
    ratios = []
    table("Workload", "Steps a seed", "rltorch", "C", "Ratio", "Late return: rltorch", "C", "Alike")
    for name, line in IN_C.items():
        theirs, mine = [], []
        for _ in range(TURNS):
            theirs.append(peer(sys.executable, "bench_c.py", name))
            mine.append(ours(f"{line} seeds=1024 steps={theirs[0]['steps_per_seed']} device=cpu"))
        their, late = max(theirs, key=lambda their: their["steps_per_s"]), mine[0].metrics["late_return"]
        error = (late.var().item() / late.numel() + their["late_return_error"] ** 2) ** 0.5
        alike = abs(late.mean().item() - their["late_return"]) < 4 * error
        speed, their_speed = fastest(mine).speed, their["steps_per_s"] / 1e6
        ratios.append(speed / their_speed)
        returns = late.mean().item(), their["late_return"]
        row(name, f"{their['steps_per_seed']:,}", speed, their_speed, ratios[-1], *returns, "yes" if alike else "no")
    conclude(ratios)


def release():
    """The jobs of the JAX table on release 0.1.0, and a user's copy of Q-learning against ours."""
    checkout = Path("release").resolve()
    archive = subprocess.check_output(["git", "-C", ROOT, "archive", RELEASE])
    tarfile.open(fileobj=io.BytesIO(archive)).extractall(checkout, filter="data")  # noqa: SIM115
    shutil.copy(ROOT / "rltorch/agents/q_learning.py", "mine.py")
    table("Environment", "Algorithm", "rltorch", "Against", "Its speed", "Ratio")
    jobs = [(env, algo, algo, checkout) for env in ENVS for algo in ALGOS] + [
        ("taxi", "mine:QLearning", ALGOS[0], ROOT)
    ]
    for env, algo, other, where in jobs:
        lines = [jax_line(env, name, 1024, 2_000_000) for name in (algo, other)]
        turns = [(ours(lines[0]), ours(lines[1], where)) for _ in range(TURNS)]
        now, then = (fastest(side).speed for side in zip(*turns, strict=True))
        row(ENVS[env], algo, now, "0.1.0" if algo == other else other, then, now / then)


def live():
    table("Live Taxi", "Thousand steps a second", "Ratio")
    loop = peer(sys.executable, "dict_loop.py", "--episodes 15000")["steps_per_s"] / 1e3
    row("Python dict loop", loop, 1.0)
    for line in ("seeds=64 steps=15000", "seeds=1 steps=300000", "seeds=1 episodes=10000"):
        speed = 1e3 * ours(f"env.model=live gamma=0.9 {line}").speed
        row(f"`{line}`", speed, speed / loop)
