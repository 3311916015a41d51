"""Blackjack from one hand: by default Sutton and Barto's Example 5.4, a soft 13 against a 2."""

from itertools import product
from typing import Annotated

import numpy as np

from rltorch.config.checks import whole
from rltorch.envs.finite import blackjack
from rltorch.envs.problem import Layout
from rltorch.errors import UserError
from rltorch.exact.mdp import MDP

GAMMA = 1
OBSERVATIONS = list(product(range(32), range(11), range(2)))  # Gymnasium's: the sum, the dealer's card, a usable ace


def build(
    total: Annotated[int, whole(4, 21)] = 13,  # of the player's cards
    soft: bool = True,  # whether an ace counts as 11 in it
    dealer: Annotated[int, whole(1, 10)] = 2,  # the card shown; 1 is an ace
) -> tuple[MDP, Layout]:
    if soft and total < 12:
        raise UserError(f"env.total={total} cannot count an ace as 11. Give env.soft=false, or a total from 12.")
    game = blackjack.model(natural=False, sab=True, first=(total, dealer, soft))
    state, action = np.divmod(game.pair.numpy(), game.n_actions)
    outcomes = (state, action, game.next_state, game.probability, game.reward, game.terminated)
    return MDP(*outcomes, start=game.start, states=OBSERVATIONS, seen_as=game.seen_as), blackjack.layout()


def stick_from_20(observation: tuple[int, int, int]) -> int:
    """The policy that the example evaluates, for `algo.policy`."""
    return blackjack.STICK if observation[0] >= 20 else blackjack.HIT
