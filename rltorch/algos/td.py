"""One step of temporal-difference control, for every copy of every run at once."""

import torch
from torch import Tensor

from rltorch.algos.copies import Copies, Tally, select
from rltorch.algos.explore import masked
from rltorch.algos.learner import Estimate, Learner, greedy
from rltorch.algos.targets import NextState, Params, Target
from rltorch.config.schema import Config
from rltorch.envs.base import BatchEnv, Position
from rltorch.fuse import rarely
from rltorch.fuse.rng import Draws, Purpose


class TemporalDifference(Learner):
    """Double Q keeps its two tables side by side, so a row is `tables * actions` wide."""

    def __init__(self, config: Config, env: BatchEnv, device: torch.device, bootstrap: Target) -> None:
        self.bootstrap, self.tables = bootstrap, 2 if config.algo.name == "double_q" else 1
        super().__init__(config, env, device, columns=self.tables * env.n_actions)
        # If all copies finish on the same tick, the step need not ask which are active.
        self.in_lockstep = config.steps is not None and config.steps % config.num_envs == 0

    def first_action(self, c: Copies) -> Tensor:
        return self.view(c, c.tally, c.place, c.stream.at(~c.tally.steps)).action

    def step(self, c: Copies) -> Copies:
        active = None if self.in_lockstep else self.playing(c)
        draws = c.stream.at(c.tally.steps)
        move = self.env.step(c.place, c.action, c.tally.age + 1, draws)
        tally = self.record(c, move, active)
        over = move.terminated | move.truncated
        place = select(over, self.env.reset(c.place, draws), move.arrived)

        def look(place: Position) -> NextState:
            return self.view(c, tally, place, draws)

        # `place` is the state to bootstrap from, unless the episode is over. Nothing follows
        # termination, but truncation needs the value of the true last state.
        cut_short = move.truncated & ~move.terminated
        rest = rarely(cut_short, lambda: self.bootstrap(look(move.arrived)), otherwise=torch.zeros_like(move.reward))
        nxt = look(place)
        target = move.reward + c.hyper["gamma"] * torch.where(over, rest, self.bootstrap(nxt))

        column = c.action if self.tables == 1 else c.action + self.env.n_actions * self.coin(draws).int()
        error = self.table.learn((c.run, c.place.state, column), target, self.rate(c), active)

        if nxt.committed:
            # SARSA chose before the update, and chooses again only to open an episode. With a
            # table of its own, that can come out differently only in the state just updated.
            again = over & (place.state == c.place.state) if self.config.num_envs == 1 else over
            action = rarely(again, lambda: look(place).action.int(), otherwise=nxt.action.int())
        else:
            action = look(place).action

        after = c._replace(place=place, action=action.int(), tally=tally._replace(error=tally.error + error.abs()))
        return after if active is None else select(active, after, c)

    def coin(self, draws: Draws) -> Tensor:
        """Whether Double Q updates its second table on this step."""
        return draws.bits(Purpose.RULE).raw < 0

    def view(self, c: Copies, tally: Tally, place: Position, draws: Draws) -> NextState:
        """A state as the target and the behaviour policy see it."""
        row = self.table.values[c.run, place.state]
        legal = self.env.legal(place)
        if self.tables == 1:
            q = updated = other = masked(row, legal)
        else:
            a, b, coin = row[:, : self.env.n_actions], row[:, self.env.n_actions :], self.coin(draws)[:, None]
            q, updated, other = (
                masked((a + b) * 0.5, legal),
                masked(torch.where(coin, b, a), legal),
                torch.where(coin, a, b),
            )
        params = Params({name: c.hyper[f"algo.params.{name}"] for name in self.config.algo.params or ()})
        return NextState(q, updated, other, params, self.behaviour(c, tally, place.state, q, legal), draws)

    def restore(self, saved: dict[str, Tensor], tick: int) -> None:
        super().restore(saved, tick)
        self.in_lockstep &= bool((self.copies.tally.steps == tick).all())

    def estimate(self, runs: Tensor | slice, legal: Tensor) -> Estimate:
        q = self.table.values[runs].cpu()
        return greedy(q if self.tables == 1 else q.unflatten(-1, (2, -1)).mean(-2), legal)
