"""Small environments for the tests of discovery, written as people write them."""

import gymnasium
import numpy as np
from gymnasium import spaces

from rltorch import api, envs
from rltorch.config import compose


def load(env, **keys):
    keys = {f"env.{name}": value for name, value in keys.items()}
    return envs.load(compose.build(api.as_values((), {"env": env, **keys})).config.env)


def table(mdp):
    """{(state, action): {(next state, reward, terminated): probability}}, with no next state after termination."""
    rows = {}
    columns = (mdp.pair, mdp.next_state, mdp.reward, mdp.terminated, mdp.probability)
    for pair, to, reward, done, p in zip(*(column.tolist() for column in columns), strict=True):
        row = rows.setdefault(divmod(pair, mdp.n_actions), {})
        key = None if done else to, reward, done
        row[key] = row.get(key, 0) + p
    return rows


class Corridor(gymnasium.Env):
    """Action 1 goes right and action 0 back to the start. Subclasses fill in `begin` and `pay`."""

    observation_space, action_space = spaces.Discrete(4), spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.x = 0
        self.begin()
        return self.x, {}

    def begin(self):
        pass

    def step(self, action):
        self.x = self.x + 1 if action else 0
        return self.x, self.pay(action), self.x == 3, False, {}

    def pay(self, action):
        return float(self.x == 3)


class Shop(gymnasium.Env):
    """Poisson demand, spoilage, and books that only grow."""

    observation_space, action_space = spaces.Discrete(21), spaces.Discrete(11)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.stock, self.profit, self.history = 0, 0.0, []
        return self.stock, {}

    def step(self, order):
        shelf = min(self.stock + order, 20)
        sold = min(shelf, self.np_random.poisson(4))
        self.stock = shelf - sold - (shelf > sold and self.np_random.random() < 0.2)
        reward = 4 * sold - order - 3 * (order > 0) - 0.2 * self.stock
        self.profit += reward
        self.history.append(order)
        return self.stock, reward, False, False, {"profit": float(self.profit), "days": len(self.history)}


class Noughts(gymnasium.Env):
    """Tic-tac-toe against a random player, on a board that is changed in place."""

    observation_space, action_space = spaces.MultiDiscrete([3] * 9), spaces.Discrete(9)
    LINES = np.array([[0, 1, 2], [3, 4, 5], [6, 7, 8], [0, 3, 6], [1, 4, 7], [2, 5, 8], [0, 4, 8], [2, 4, 6]])

    def __init__(self):
        self.board = np.zeros(9, np.int64)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.board.fill(0)
        return self.board.copy(), {"action_mask": self.board == 0}

    def step(self, cell):
        for player, prize in ((1, 1), (2, -1)):
            self.board[cell if player == 1 else self.np_random.choice(np.flatnonzero(self.board == 0))] = player
            won = (self.board[self.LINES] == player).all(1).any()
            if won or self.board.all():
                return self.board.copy(), prize * won, True, False, {}
        return self.board.copy(), 0, False, False, {"action_mask": self.board == 0}


class Template(gymnasium.Env):
    """A grid in the manner of Gymnasium's guide to custom environments: the target is redrawn until it is free."""

    def __init__(self, size=5):
        self.size = size
        self._agent_location = np.array([-1, -1], dtype=int)
        self._target_location = np.array([-1, -1], dtype=int)
        cell = spaces.Box(0, size - 1, shape=(2,), dtype=int)
        self.observation_space, self.action_space = spaces.Dict(agent=cell, target=cell), spaces.Discrete(4)
        self._directions = {0: np.array([1, 0]), 1: np.array([0, 1]), 2: np.array([-1, 0]), 3: np.array([0, -1])}

    def _observe(self):
        distance = np.linalg.norm(self._agent_location - self._target_location, ord=1)
        return {"agent": self._agent_location, "target": self._target_location}, {"distance": distance}

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self._agent_location = self.np_random.integers(0, self.size, size=2, dtype=int)
        self._target_location = self._agent_location
        while np.array_equal(self._target_location, self._agent_location):
            self._target_location = self.np_random.integers(0, self.size, size=2, dtype=int)
        return self._observe()

    def step(self, action):
        self._agent_location = np.clip(self._agent_location + self._directions[action], 0, self.size - 1)
        terminated = np.array_equal(self._agent_location, self._target_location)
        observation, info = self._observe()
        return observation, 1 if terminated else 0, terminated, False, info
