"""The exact model of Gymnasium's Blackjack, which deals from an infinite deck.

States are its observations (sum, dealer's card, usable ace) in row-major order. A natural looks
like any other soft 21 but pays differently. It lives in the unused states with a sum of 1, and
the learner sees it as a soft 21.
"""

from collections import defaultdict
from functools import cache
from itertools import product

import numpy as np
import torch
from torch import Tensor

from rltorch.envs.problem import Layout
from rltorch.exact.mdp import MDP

CARDS = {card: (4 if card == 10 else 1) / 13 for card in range(1, 11)}
STICK, HIT = 0, 1
NATURAL, BUST = 1, 0  # in place of a sum
STATES = 32 * 11 * 2

Hand = tuple[int, bool]  # its sum, and whether an ace counts as 11 in it


def state(total: int, dealer: int, soft: bool) -> int:
    return (total * 11 + dealer) * 2 + soft


def add(hand: Hand, card: int) -> Hand:
    hard, ace = hand[0] - 10 * hand[1] + card, hand[1] or card == 1
    return (hard + 10, True) if ace and hard <= 11 else (hard, False)


@cache
def dealer_ends(hand: Hand, cards: int = 1) -> dict[int, float]:
    """The probability of each of the dealer's final sums."""
    if hand[0] >= 17:
        return {BUST if hand[0] > 21 else NATURAL if (hand[0], cards) == (21, 2) else hand[0]: 1}
    ends: dict[int, float] = defaultdict(float)
    for card, p in CARDS.items():
        for end, q in dealer_ends(add(hand, card), min(cards + 1, 3)).items():
            ends[end] += p * q
    return ends


def payoff(player: int, dealer: int, natural: bool, sab: bool) -> float:
    if sab and player == NATURAL and dealer != NATURAL:
        return 1
    mine, theirs = (21 if total == NATURAL else total for total in (player, dealer))
    if mine > theirs:
        return 1.5 if natural and player == NATURAL else 1
    return -1 if mine < theirs else 0


def model(natural: bool, sab: bool, first: tuple[int, int, bool] | None = None) -> MDP:
    """Episodes begin with a deal, or else in the observation `first`."""
    outcomes: list[tuple[float, ...]] = []
    seen_as = torch.arange(STATES)
    hands = [(total, False) for total in range(4, 22)] + [(total, True) for total in (NATURAL, *range(12, 22))]
    for dealer, (total, soft) in product(CARDS, hands):
        here, hand = state(total, dealer, soft), (21 if total == NATURAL else total, soft)
        seen_as[here] = state(hand[0], dealer, soft)
        for end, p in dealer_ends(add((0, False), dealer)).items():
            outcomes.append((here, STICK, 0, p, payoff(total, end, natural, sab), True))
        for card, p in CARDS.items():
            after, usable = add(hand, card)
            outcomes.append((here, HIT, state(after, dealer, usable), p, -(after > 21), after > 21))
    start = state(*first) if first else deals()
    return MDP(*np.array(outcomes).T, start=start, states=STATES, seen_as=seen_as)


def deals() -> np.ndarray:
    """[states]: the probability of being dealt each."""
    start = np.zeros(STATES)
    for dealer, first, second in product(CARDS, repeat=3):
        total, soft = add(add((0, False), first), second)
        start[state(NATURAL if total == 21 else total, dealer, soft)] += CARDS[dealer] * CARDS[first] * CARDS[second]
    return start


def sticking_from(total: int) -> Tensor:
    """[states]: the policy that hits below a total. Sutton and Barto evaluate it for 20."""
    totals = torch.arange(STATES) // state(1, 0, False)
    return torch.where((totals >= total) | (totals == NATURAL), STICK, HIT)


def layout() -> Layout:
    totals = range(21, 11, -1)
    grids = [[[state(total, dealer, soft) for dealer in CARDS] for total in totals] for soft in (True, False)]
    labels = ["A", *map(str, range(2, 11))]
    return Layout(grids, ["S", "H"], {}, ["usable ace", "no usable ace"], list(map(str, totals)), labels)
