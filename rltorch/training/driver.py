"""The one driver of agents: a step of every copy of every run, as plain batched PyTorch."""

from contextlib import nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor

from rltorch import fuse
from rltorch.agents.parts import Agent, Transition, pick, rarely, repeat
from rltorch.agents.parts.arrays import Job
from rltorch.agents.parts.batch import ERROR, ILLEGAL_ACTION, STRAYED, Batch, Next
from rltorch.agents.parts.numbers import AsNumbers
from rltorch.envs.base import BatchEnv, Move, Position
from rltorch.envs.finite.table_env import TableEnv
from rltorch.fuse import pages, rng
from rltorch.fuse.rng import Draws, Purpose, Random
from rltorch.fuse.trees import tree_map
from rltorch.training.blueprint import Blueprint
from rltorch.training.copies import Copies, Tally


class Driver:
    """`amounts` holds, for each metric of the choices made, a table [discounts, the model's states, actions]."""

    def __init__(self, blueprint: Blueprint, env: BatchEnv, job: Job, amounts: dict[str, Tensor]) -> None:
        self.blueprint, self.env, self.config, self.device, self.runs = blueprint, env, job.config, job.device, job.runs
        self.amounts = {name: table.double().to(job.device) for name, table in amounts.items()}
        self.constants = {key: number.to(job.device) for key, number in blueprint.numbers.items() if not number.ndim}
        for table in blueprint.tables:
            table.allocate(job)
        config = self.config
        self.shared = config.num_envs > 1
        self.acts_itself = type(blueprint.agent).act is not Agent.act
        self.catches_up = type(blueprint.agent).backlog is not Agent.backlog
        # Copies that share a table cannot loop apart. One with a backlog waits, and works off one item a tick.
        self.waits = self.catches_up and self.shared
        self.ticks_per_step = 2 if self.waits else 1
        # If all copies finish on the same tick, the step need not ask which are active.
        even = config.steps is not None and config.steps % config.num_envs == 0
        self.in_lockstep = even and not self.waits and not blueprint.task.round_steps
        self.returns = self.lengths = None  # [runs, episodes]
        if config.episodes:
            self.returns = pages.zeros(self.runs, config.episodes, dtype=torch.float32, device=job.device)
            self.lengths = pages.zeros(self.runs, config.episodes, dtype=torch.int32, device=job.device)
        self.copies = self._copies()
        self.begin()

    def step(self, c: Copies) -> Copies:
        """One tick: act in the environment, let the agent learn, and choose the next action."""
        draws = c.stream.at(c.tally.steps)
        b, agent = self.batch(c, draws)
        with b.entered():
            b.active = None if self.in_lockstep else self.playing(c, b, agent)
            if self.waits:
                self._catch_up_once(b, agent)

            move = self.env.step(c.position, c.action, (c.tally.steps + 1) * self.config.num_envs, draws)
            if "time_limit" in b.numbers:
                move = move._replace(truncated=move.truncated | (c.tally.age + 1 >= b.numbers["time_limit"]))
            tally = self._count(c, b, move)
            # After termination the agent looks on to the new episode, and otherwise to where the step arrived.
            # That is also where it acts next, but for the rare episode that is cut short.
            fresh = self.env.reset(move.arrived, draws)
            b.position = _select(move.terminated, fresh, move.arrived)
            b.next = Next(move.arrived.state.clone(), b.position, move.terminated)
            after = c._replace(position=_select(move.truncated, fresh, b.position), tally=tally)
            if b.active is not None:
                after = _select(b.active, after, c)

            t = self._transition(c, b, move, tally)
            ended = b.only(t.over)
            if agent.chooses_first:
                action = self._choose_then_learn(b, agent, t, draws, after)
            else:
                action = self._learn_then_choose(b, agent, t, draws, after)
            if b.active is not None:
                action = torch.where(b.active, action, c.action)
        self._record(c, move, ended)
        return after._replace(action=action, variables=b.variables)

    def _learn_then_choose(self, b: Batch, agent: Agent, t: Transition, draws: Draws, after: Copies) -> Tensor:
        self._learn(b, agent, t)
        if self.waits:  # a copy that has waited chooses afresh
            b.active, b.clock = None, after.tally.clock
        if self.catches_up:
            return self._choose(b, agent, after.stream.at(after.tally.steps), after.position)
        if self.acts_itself:
            return self._choose(b, agent, draws, after.position)
        action = self._choose(b, agent, draws, b.position)
        return self._choose_again(b, agent, draws, after.position, t.truncated & ~t.terminated, action)

    def _choose_then_learn(self, b: Batch, agent: Agent, t: Transition, draws: Draws, after: Copies) -> Tensor:
        """The action that was chosen stands, unless it is to open an episode and has been overtaken by learning."""
        b.reads.clear()
        action = self._choose(b, agent, draws, b.position)
        overtaken = b.overtakes(list(b.reads), partial(self._learn, b, agent, t._replace(next_action=action)))
        stale = t.truncated | (t.terminated & overtaken)
        return self._choose_again(b, agent, draws, after.position, stale, action)

    def _learn(self, b: Batch, agent: Agent, t: Transition) -> None:
        agent.learn(t, b.random)
        if self.catches_up and not self.waits:
            repeat(agent.backlog(), lambda _: agent.catch_up(b.random))

    def _choose_again(
        self, b: Batch, agent: Agent, draws: Draws, position: Position, where: Tensor, action: Tensor
    ) -> Tensor:
        if not self.acts_itself:
            return rarely(where, partial(self._choose, b, agent, draws, position), action)
        with b.restricted(where):  # its `act` may write
            return torch.where(where, self._choose(b, agent, draws, position), action)

    def _choose(self, b: Batch, agent: Agent, draws: Draws, position: Position) -> Tensor:
        """The agent's action at a position, checked if it is of the agent's own choosing."""
        outside = b.random, b.position
        b.random, b.position = Random(draws, Purpose.ACTION), position
        b.random.trust(position.state, self.env.n_states)
        chosen = agent.act(position.state, b.random)
        b.check("The action that act returns", chosen)
        action = b.within(chosen, self.env.n_actions, ILLEGAL_ACTION)
        if self.acts_itself and (legal := self.env.legal(position)) is not None:
            b.report(ILLEGAL_ACTION, ~pick(legal, action))
        b.random, b.position = outside
        return b.random.trust(action, self.env.n_actions)

    def _transition(self, c: Copies, b: Batch, move: Move, tally: Tally) -> Transition:
        assert b.next is not None
        for state in (b.next.state, b.position.state):
            b.random.trust(state, self.env.n_states)
        discount = torch.where(move.terminated, 0.0, b.numbers["gamma"])
        last = self.progress(tally) >= c.quota
        reward = move.reward.clone()  # the agent's own, as for `target = t.reward` and then `target += ...`
        return Transition(
            c.position.state, c.action, reward, b.next.state, move.terminated, move.truncated, discount, None, last
        )

    def _count(self, c: Copies, b: Batch, move: Move) -> Tally:
        """Count the step that the active copies have just taken."""
        over = move.terminated | move.truncated
        if self.blueprint.exploration:
            self.blueprint.exploration.count(c.position.state, c.action)
        amounts = {}
        for name, table in self.amounts.items():
            assert isinstance(self.env, TableEnv)
            amounts[name] = table[c.numbers["discount"], self.env.row(c.position), c.action]
        tally = c.tally.after(move.reward, over, amounts)
        b.clock = tally.clock
        return tally

    def _record(self, c: Copies, move: Move, ended: Tensor | None) -> None:
        """Keep the episodes that have ended. This comes last in a tick, where its branches hold up nothing."""
        if self.returns is not None and self.lengths is not None:
            episode = (c.run, c.tally.episodes * self.config.num_envs + c.copy)
            fuse.store(self.returns, episode, (c.tally.score + move.reward).float(), ended)
            fuse.store(self.lengths, episode, c.tally.age + 1, ended)

    def _catch_up_once(self, b: Batch, agent: Agent) -> None:
        playing, b.active = b.active, self.backlog(b, agent) > 0
        agent.catch_up(b.random)
        b.active = playing

    def backlog(self, b: Batch, agent: Agent) -> Tensor:
        return b.spread("The backlog", agent.backlog(), torch.int32)

    def progress(self, tally: Tally) -> Tensor:
        return tally.episodes if self.config.episodes else tally.steps

    def playing(self, c: Copies, b: Batch, agent: Agent) -> Tensor:
        """Which copies take a step in the environment on the next tick."""
        has_budget = self.progress(c.tally) < c.quota
        return has_budget & (self.backlog(b, agent) == 0) if self.waits else has_budget

    def waiting(self, c: Copies) -> Tensor:
        b, agent = self.batch(c)
        with b.entered():
            return self.backlog(b, agent) > 0

    def busy(self, c: Copies) -> Tensor:
        """Which copies have work left before their quota."""
        has_budget = self.progress(c.tally) < c.quota
        return has_budget | self.waiting(c) if self.waits else has_budget

    def batch(self, c: Copies, draws: Draws | None = None) -> tuple[Batch, Agent]:
        """These copies as the agent's tables see them, and the agent with their hyperparameters."""
        own = [number for key, number in c.numbers.items() if key.startswith("self.")]
        b = Batch(
            run=c.run,
            lane=c.run * self.config.num_envs + c.copy if self.shared else c.run,
            numbers=self.constants | c.numbers,
            variables=dict(c.variables),
            clock=c.tally.clock,
            random=Random(draws or c.stream.at(c.tally.steps)),
            env=self.env,
            exploration=self.blueprint.exploration,
            position=c.position,
            shared=self.shared,
            as_numbers=AsNumbers(own) if own else nullcontext(),
        )
        b.random.trust(c.position.state, self.env.n_states)
        b.random.trust(c.action, self.env.n_actions)
        return b, self.blueprint.agent_for(c.numbers)

    # What follows happens between ticks.

    def _copies(self) -> Copies:
        config, device = self.config, self.device
        lane = torch.arange(self.runs * config.num_envs, device=device)
        run, copy = lane // config.num_envs, lane % config.num_envs
        by_setting = self.blueprint.by_setting()
        if self.amounts:
            by_setting["discount"] = torch.tensor([config.gamma.index(s["gamma"]) for s in config.settings()]).int()
        numbers = {key: number.to(device)[run // config.seeds] for key, number in by_setting.items()}
        stream = rng.Stream.of(rng.identity(config.seed, config.first_run + run % config.seeds, copy))

        zero = torch.zeros_like(lane, dtype=torch.int32)
        total = zero.float() if self.env.whole_rewards or device.type == "mps" else zero.double()  # MPS has no float64
        tally = Tally(zero, zero, zero, total, total, {name: zero.double() for name in self.amounts})
        position = self.env.first((run % config.seeds).int(), stream.at(~zero))
        variables = {ERROR: zero.float(), STRAYED: zero}
        copies = Copies(run.int(), copy.int(), self.shares(copy), stream, numbers, position, zero, tally, variables)
        copies = tree_map(torch.clone, copies)
        copies.variables.update({table.name: table.whole for table in self.blueprint.tables if table.in_register})
        return copies

    def steps(self) -> int:
        """Of the run that has taken the most."""
        return int(self.copies.tally.steps.max()) * self.config.num_envs

    def shares(self, copy: Tensor) -> Tensor:
        """Each copy's part of the budget. The parts add up to it exactly."""
        budget = self.config.episodes or self.config.steps or 0
        return ((budget - 1 - copy) // self.config.num_envs + 1).int()

    def begin(self) -> None:
        """Work off any backlog that need not wait, and choose each copy's action afresh."""
        c = self.copies
        b, agent = self.batch(c)
        with b.entered():
            if self.catches_up and not self.waits:
                repeat(agent.backlog(), lambda _: agent.catch_up(b.random))
            draws = c.stream.at(c.tally.steps if self.catches_up else ~c.tally.steps)
            c.action.copy_(self._choose(b, agent, draws, c.position))
        self._keep(b)

    def restart_episodes(self) -> None:
        c = self.copies
        b, agent = self.batch(c)
        with b.entered():
            agent.abandon_episode()
        self._keep(b)
        c.tally.age.zero_()
        c.tally.score.zero_()
        tree_map(Tensor.copy_, c.position, self.env.first(c.run % self.config.seeds, c.stream.at(~c.tally.steps)))
        self.begin()

    def _keep(self, b: Batch) -> None:
        for name, value in b.variables.items():
            self.copies.variables[name].copy_(value)

    def exploration(self) -> Tensor | None:
        """[copies]: epsilon, or what stands for it."""
        if self.blueprint.exploration is None:
            return None
        b, _ = self.batch(self.copies)
        with b.entered():
            return self.blueprint.exploration.level(b.position.state).expand(len(b.run))

    def tensors(self) -> dict[str, Tensor]:
        """All that training changes, under the names that checkpoints use."""
        c, tally = self.copies, self.copies.tally
        named = {"state": c.position.state, "action": c.action, "error": c.variables[ERROR]}
        named |= {"steps": tally.steps, "episodes": tally.episodes, "age": tally.age}
        named |= {"score": tally.score, "earned": tally.earned}
        if self.returns is not None and self.lengths is not None:
            named |= {"returns": self.returns, "lengths": self.lengths}
        tables = {name: tensor for table in self.blueprint.tables for name, tensor in table.tensors().items()}
        groups = {"hidden": c.position.hidden, "amount": tally.amounts, "env": self.env.tensors(), "table": tables}
        return named | {f"{group}/{name}": tensor for group, parts in groups.items() for name, tensor in parts.items()}


def _select(mask: Tensor, chosen: Any, otherwise: Any) -> Any:
    return tree_map(partial(fuse.select, mask), chosen, otherwise)
