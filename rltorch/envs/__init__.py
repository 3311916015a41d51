"""Environments: from a config to a `Problem`, and from that to batched steps."""

from pathlib import Path

from rltorch.config.schema import Env
from rltorch.envs.finite import gridworld, table_file, textbook
from rltorch.envs.problem import Problem


def load(env: Env, seed: int = 0) -> Problem:
    if env.name == "gym":
        from rltorch.envs.gym import loading  # importing Gymnasium takes a tenth of a second

        return loading.load(env, seed)
    layout, name = None, env.name
    if env.name == "gridworld":
        mdp, layout = gridworld.build(gridworld.read_map(env.map), env.blocked)
    elif env.name == "file":
        mdp, name = table_file.read(Path(env.path), env.start), Path(env.path).name
    elif env.name == "mdp":
        mdp = env.mdp
    else:
        mdp, layout = textbook.PROBLEMS[env.name]()
    return Problem.of(name, mdp, env.time_limit, layout)
