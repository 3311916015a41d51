"""Environments: from a config to a `Problem`, and from that to batched steps."""

from rltorch.config.schema import Env
from rltorch.envs.problem import Problem


def load(env: Env, seed: int = 0) -> Problem:
    if env.name == "gym":
        from rltorch.envs.gym import loading  # importing Gymnasium takes a tenth of a second

        return loading.load(env, seed)
    built = env.code(**env.fields) if env.code else env.mdp
    mdp, layout = built if isinstance(built, tuple) else (built, None)
    return Problem.of(env.name, mdp, env.time_limit, layout)
