"""Reading what runs have learned, by asking their agent about every state."""

import math

import torch
from torch import Tensor

from rltorch import exact
from rltorch.agents.parts import Agent, Values
from rltorch.agents.parts.batch import Batch
from rltorch.exact.mdp import MDP
from rltorch.fuse.trees import tree_map
from rltorch.metrics.views import Estimate
from rltorch.training.driver import Driver


def estimate(driver: Driver, runs: slice, legal: Tensor, model: MDP | None, gamma: float) -> Estimate:
    """`legal` is [states, actions]. For an agent that learns only V, Q is one step of lookahead in the model."""
    q, v, graded = _asked(driver, runs)
    if q is None:
        assert v is not None
        if model is None:
            return Estimate(torch.full((*v.shape, legal.shape[1]), math.nan), v, torch.full_like(v, -1).int())
        by_state = v if model.seen_as is None else v[:, model.seen_as]
        q = exact.q_from_v(model, by_state, torch.tensor(gamma, dtype=torch.float32))[:, : len(legal)].float()
    best, actions = (q if legal.all() else torch.where(legal, q, -math.inf)).max(-1)
    actions = actions.int() if graded is None else torch.where(graded < 0, actions, graded).int()
    return Estimate(q, torch.where(legal.any(-1), best, 0.0) if v is None else v, actions)


def tables(driver: Driver, runs: slice) -> dict[str, Tensor]:
    """Each that the agent declared for a run, on the CPU."""
    return {table.name: table.whole[runs].cpu() for table in driver.blueprint.own_tables if table.per == "run"}


def visited(driver: Driver, runs: slice) -> Tensor:
    """bool [runs, states]"""
    seen = driver.blueprint.agent.visited(runs)
    if seen is None:
        by_table = [table.visited(runs) for table in driver.blueprint.estimates()]
        everywhere = torch.ones(runs.stop - runs.start, driver.env.n_states, dtype=torch.bool)
        seen = torch.stack(by_table).any(0) if by_table else everywhere
    return seen.cpu()


def plain_table(driver: Driver) -> Values | None:
    """The table that holds the action values as they are, if there is one."""
    agent = driver.blueprint.agent
    table = getattr(agent, "Q", None)
    is_plain = isinstance(table, Values) and table.shape == (driver.env.n_states, driver.env.n_actions)
    return table if is_plain and type(agent).action_values is Agent.action_values else None


def _asked(driver: Driver, runs: slice) -> tuple[Tensor | None, Tensor | None, Tensor | None]:
    """The agent's action values, state values and graded actions, where it has them. Each is [runs, states, ...]."""
    agent, states = driver.blueprint.agent, driver.env.n_states
    overrides = any(
        getattr(type(agent), name) is not getattr(Agent, name) for name in ("state_values", "graded_action")
    )
    if (table := plain_table(driver)) and not overrides:
        return table.whole[runs].cpu(), None, None

    b, agent = _everywhere(driver, runs)
    assert b.everywhere is not None
    state = b.everywhere[0]
    with b.entered():
        q = agent.action_values(state) if agent.has_action_values() else None
        v, graded = agent.state_values(state), agent.graded_action(state)
    if q is not None:
        q = b.spread("action_values", q, torch.float32, (driver.env.n_actions,)).unflatten(0, (-1, states)).cpu()
    if v is not None:
        v = b.spread("state_values", v, torch.float32).view(-1, states).cpu()
    if graded is not None:
        graded = b.spread("graded_action", graded, torch.int32).view(-1, states).cpu()
    return q, v, graded


def _everywhere(driver: Driver, runs: slice) -> tuple[Batch, Agent]:
    """A batch with an element for each state of each run."""
    states, copies = driver.env.n_states, driver.config.num_envs
    firsts = slice(runs.start * copies, runs.stop * copies, copies)
    c = tree_map(lambda lane: lane[firsts, None].expand(-1, states).flatten(), driver.copies)
    state = torch.arange(states, dtype=torch.int32, device=driver.device).repeat(runs.stop - runs.start)
    b, agent = driver.batch(c._replace(position=c.position._replace(state=state)))
    b.env, b.everywhere = None, (state, runs)
    return b, agent
