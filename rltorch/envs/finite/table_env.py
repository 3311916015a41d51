"""Steps many copies of an MDP at once, by table look-ups."""

import torch
from torch import Tensor

from rltorch.envs.base import Move, Position
from rltorch.envs.finite.sampler import Sampler
from rltorch.envs.variants import Variants
from rltorch.fuse.rng import Draws, Purpose


class TableEnv:
    """The variants lie one after another. A position hides its `variant`, and its true `state` if some look alike."""

    def __init__(self, variants: Variants, rows: int, device: torch.device, starts: list[Tensor] | None = None) -> None:
        """`rows` is the number of observations. `starts` replaces each variant's probabilities of starting."""
        mdps = variants.mdps
        self.variants, self.n_states, self.n_actions, self.size = variants, rows, mdps[0].n_actions, mdps[0].n_states
        start = torch.stack(starts or [mdp.start for mdp in mdps])
        variant, state = start.nonzero().T
        self.only_start = int(state[0]) if (state == state[0]).all() else None
        self.starts = Sampler(variant, start[variant, state], state.int(), len(mdps), device)

        pair = torch.cat([mdp.pair + k * mdp.legal.numel() for k, mdp in enumerate(mdps)])
        probability, next_state, terminated, reward, noise, legal = (
            torch.cat([getattr(mdp, name) for mdp in mdps])
            for name in ("probability", "next_state", "terminated", "reward", "noise", "legal")
        )
        # An outcome is one short row, so that one load fetches it: the destination, the reward, any noise.
        self.noisy = bool(noise.any())
        self.whole_rewards = not self.noisy and bool((reward == reward.round().clamp(-128, 128)).all())
        columns = [(2 * next_state + terminated).int(), reward.float().view(torch.int32)]
        if self.noisy:
            columns.append(noise.float().view(torch.int32))
        # Most rewards leave the low half of a float empty, and then the destination fits there.
        self.packed = not self.noisy and self.size <= 2**15 and not (columns[1] & 0xFFFF).any()
        outcomes = columns[0] | columns[1] if self.packed else torch.stack(columns, 1)
        self.outcomes = Sampler(pair, probability, outcomes, legal.numel(), device)

        legal = legal | ~legal.any(1, keepdim=True)
        self.masks = None if legal.all() else legal.int().to(device)
        self.seen_as = None if mdps[0].seen_as is None else mdps[0].seen_as.int().to(device)

    def first(self, seed: Tensor, draws: Draws) -> Position:
        variant = seed if self.variants.by_seed else torch.zeros_like(seed)
        return self.reset(self._position(torch.zeros_like(seed), variant), draws)

    def reset(self, arrived: Position, draws: Draws) -> Position:
        variant = arrived.hidden.get("variant", torch.zeros_like(draws.counter))
        if self.only_start is not None:
            return self._position(torch.full_like(draws.counter, self.only_start), variant)
        bits = draws.bits(Purpose.OUTCOME).again(), draws.bits(Purpose.ALIAS).again()
        return self._position(self.starts.draw(variant, *bits), variant)

    def step(self, position: Position, action: Tensor, steps: Tensor, draws: Draws) -> Move:
        pair = self.row(position) * self.n_actions + action
        outcome = self.outcomes.draw(pair, draws.bits(Purpose.OUTCOME), draws.bits(Purpose.ALIAS), draws.spare)
        destination, reward = (outcome & 0xFFFF, outcome & ~0xFFFF) if self.packed else (outcome[:, 0], outcome[:, 1])
        reward = reward.view(torch.float32)
        if self.noisy:
            reward = reward + outcome[:, 2].view(torch.float32) * draws.bits(Purpose.NOISE).normal()
        variant = position.hidden.get("variant")
        if self.variants.change_at is not None:
            variant = (steps >= self.variants.change_at).int()
        terminated = (destination & 1) == 1
        return Move(reward, self._position(destination >> 1, variant), terminated, torch.zeros_like(terminated))

    def legal(self, position: Position) -> Tensor | None:
        return None if self.masks is None else self.masks[self.row(position)] > 0

    def legal_in(self, position: Position, state: Tensor) -> Tensor | None:
        return self.legal(Position(state, position.hidden | {"state": state}))

    def review(self, position: Position) -> None:
        """An MDP was checked when it was made."""

    def tensors(self) -> dict[str, Tensor]:
        return {}

    def row(self, position: Position) -> Tensor:
        """The true state, numbered through all the variants."""
        state = position.hidden.get("state", position.state)
        return state + position.hidden["variant"] * self.size if "variant" in position.hidden else state

    def _position(self, state: Tensor, variant: Tensor | None) -> Position:
        hidden = {"variant": variant} if variant is not None and len(self.variants.mdps) > 1 else {}
        if self.seen_as is None:
            return Position(state, hidden)
        return Position(self.seen_as[state], {"state": state} | hidden)
