"""What every reader of models produces."""

from typing import NamedTuple

import numpy as np


class Outcomes(NamedTuple):
    """The columns that `MDP` takes, each [outcomes]."""

    state: np.ndarray
    action: np.ndarray
    next_state: np.ndarray
    probability: np.ndarray
    reward: np.ndarray
    terminated: np.ndarray

    def at_rest(self) -> np.ndarray:
        """[outcomes]: those that enter a state that nothing leaves and that pays nothing."""
        eventful = (self.probability != 0) & ((self.next_state != self.state) | (self.reward != 0))
        return ~np.isin(self.next_state, self.state[eventful])
