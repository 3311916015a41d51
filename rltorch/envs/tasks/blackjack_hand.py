"""Blackjack from one hand: by default Sutton and Barto's Example 5.4, a soft 13 against a 2."""

from typing import Annotated

from rltorch.config.checks import whole
from rltorch.envs.finite import blackjack
from rltorch.envs.problem import Layout
from rltorch.errors import UserError
from rltorch.exact.mdp import MDP

GAMMA = 1


def build(
    total: Annotated[int, whole(4, 21)] = 13,  # of the player's cards
    soft: bool = True,  # whether an ace counts as 11 in it
    dealer: Annotated[int, whole(1, 10)] = 2,  # the card shown; 1 is an ace
) -> tuple[MDP, Layout]:
    if soft and total < 12:
        raise UserError(f"env.total={total} cannot count an ace as 11. Give env.soft=false, or a total from 12.")
    return blackjack.model(natural=False, sab=True, first=(total, dealer, soft)), blackjack.layout()


def stick_from_20(state: int) -> int:
    """The policy that the example evaluates, for `algo.policy`."""
    return int(blackjack.sticking_from(20)[state])
