"""Steps many copies of an MDP at once, by table look-ups."""

import torch
from torch import Tensor

from rltorch.envs.base import Move, Position
from rltorch.envs.finite.sampler import Sampler
from rltorch.exact.mdp import MDP
from rltorch.fuse.rng import Draws, Purpose


class TableEnv:
    def __init__(self, mdp: MDP, time_limit: int | None, device: torch.device, start: Tensor | None = None) -> None:
        self.n_states, self.n_actions, self.time_limit = mdp.n_states, mdp.n_actions, time_limit
        start = mdp.start if start is None else start
        states = start.nonzero()[:, 0]
        self.only_start = int(states) if len(states) == 1 else None
        self.starts = Sampler(torch.zeros_like(states), start[states], states.int(), 1, device)

        # An outcome is one short row, so that one load fetches it: the destination, the reward, any noise.
        self.noisy = bool(mdp.noise.any())
        self.whole_rewards = not self.noisy and bool((mdp.reward == mdp.reward.round().clamp(-128, 128)).all())
        columns = [(2 * mdp.next_state + mdp.terminated).int(), mdp.reward.float().view(torch.int32)]
        columns += [mdp.noise.float().view(torch.int32)] * self.noisy
        # Most rewards leave the low half of a float empty, and then the destination fits there.
        self.packed = not self.noisy and mdp.n_states <= 2**15 and not (columns[1] & 0xFFFF).any()
        outcomes = columns[0] | columns[1] if self.packed else torch.stack(columns, 1)
        self.outcomes = Sampler(mdp.pair, mdp.probability, outcomes, mdp.legal.numel(), device)

        self.masks = None if mdp.legal[mdp.legal.any(1)].all() else mdp.legal.int().to(device)
        self.seen_as = None if mdp.seen_as is None else mdp.seen_as.int().to(device)

    def _position(self, state: Tensor) -> Position:
        return Position(state if self.seen_as is None else self.seen_as[state], key=state)

    def first(self, draws: Draws) -> Position:
        if self.only_start is not None:
            return self._position(torch.full_like(draws.counter, self.only_start))
        words = draws.bits(Purpose.OUTCOME).again(), draws.bits(Purpose.ALIAS).again()
        return self._position(self.starts.draw(torch.zeros_like(draws.counter), *words))

    def reset(self, position: Position, draws: Draws) -> Position:
        return self.first(draws)

    def step(self, position: Position, action: Tensor, age: Tensor, draws: Draws) -> Move:
        pair = (position.state if self.seen_as is None else position.key) * self.n_actions + action
        outcome = self.outcomes.draw(pair, draws.bits(Purpose.OUTCOME), draws.bits(Purpose.ALIAS))
        destination, reward = (outcome & 0xFFFF, outcome & ~0xFFFF) if self.packed else (outcome[:, 0], outcome[:, 1])
        reward = reward.view(torch.float32)
        if self.noisy:
            reward = reward + outcome[:, 2].view(torch.float32) * draws.bits(Purpose.NOISE).normal()
        terminated = (destination & 1) == 1
        truncated = age >= self.time_limit if self.time_limit else torch.zeros_like(terminated)
        return Move(reward, self._position(destination >> 1), terminated, truncated)

    def legal(self, position: Position) -> Tensor | None:
        return None if self.masks is None else self.masks[position.state] > 0
