"""How long discovery takes to find a model, or to give up: `python benchmarks/discovery.py`."""

import argparse
import subprocess
import sys
import threading
import time

import gymnasium
import numpy as np
import psutil
from gymnasium import spaces

import rltorch


class Thousand(gymnasium.Env):
    """1,000 states, 10 actions and 10 outcomes of each."""

    observation_space, action_space = spaces.Discrete(1000), spaces.Discrete(10)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.state = 0
        return self.state, {}

    def step(self, action):
        self.state = (7 * self.state + 10 * action + int(self.np_random.integers(10))) % 1000
        return self.state, float(self.state % 13 == action), False, False, {}


class Snake(gymnasium.Env):
    """On 8x8 cells. It observes the board, or only its head and the food, which it places by redrawing or by choice."""

    MOVES = ((0, 1), (1, 0), (0, -1), (-1, 0))

    def __init__(self, board=True, redraw=True):
        self.board, self.redraw = board, redraw
        self.observation_space = spaces.Box(0, 3, (8, 8), np.int8) if board else spaces.MultiDiscrete([8] * 4)
        self.action_space = spaces.Discrete(4)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.body = [(4, 4), (4, 3), (4, 2)]
        self.place_food()
        return self.observe(), {}

    def place_food(self):
        if not self.redraw:
            free = [cell for cell in np.ndindex(8, 8) if cell not in self.body]
            self.food = free[self.np_random.integers(len(free))]
            return
        self.food = self.body[0]
        while self.food in self.body:
            self.food = int(self.np_random.integers(8)), int(self.np_random.integers(8))

    def observe(self):
        if not self.board:
            return np.array([*self.body[0], *self.food])
        board = np.zeros((8, 8), np.int8)
        for cell in self.body:
            board[cell] = 1
        board[self.body[0]], board[self.food] = 2, 3
        return board

    def step(self, action):
        head = self.body[0][0] + self.MOVES[action][0], self.body[0][1] + self.MOVES[action][1]
        if head in self.body or not (0 <= head[0] < 8 and 0 <= head[1] < 8):
            return self.observe(), -1, True, False, {}
        self.body.insert(0, head)
        if head == self.food:
            self.place_food()
            return self.observe(), 1, False, False, {}
        self.body.pop()
        return self.observe(), 0, False, False, {}


class Swing(gymnasium.Env):
    """Continuous, with no randomness that would give it away at once."""

    observation_space, action_space = spaces.Box(-2, 2, (2,)), spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.state = np.array([0.1, 0], np.float32)
        return self.state, {}

    def step(self, action):
        angle, speed = self.state
        speed = 0.9 * speed + 0.1 * (action - 0.5 - np.sin(angle))
        self.state = np.array([angle + 0.1 * speed, speed], np.float32)
        return self.state, float(angle), False, False, {}


CASES = {
    "1,000 states x 10 actions x 10 outcomes": (Thousand, {}),
    "Snake, board, redrawn food": (Snake, {}),
    "Snake, board, chosen food": (lambda: Snake(redraw=False), {}),
    "Snake, head and food, redrawn food": (lambda: Snake(board=False), {}),
    "Continuous, deterministic": (Swing, {"env.bins": 8}),
    "MountainCar in a wrapper": (lambda: gymnasium.Wrapper(gymnasium.make("MountainCar-v0")), {"env.bins": 8}),
}


def measure(name):
    """Print the processor seconds and the most extra memory of one case."""
    env, keys = CASES[name]
    rltorch.make_mdp("frozen_lake")  # the imports
    process, done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch():
        while not done.wait(0.05):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    began = time.process_time()
    try:
        found = rltorch.make_mdp(env, **keys)
    except rltorch.UserError as error:
        found = str(error).partition(": ")[2][:70]
    seconds = time.process_time() - began
    done.set()
    print(f"| {name} | {seconds:.2f} | {(max(sizes) - sizes[0]) / 1e6:.0f} | {found} |", flush=True)


def compare_speeds():
    """A discovered model against the same one given as a table."""
    for label, env in (("discovered", Thousand), ("as a table", rltorch.make_mdp(Thousand))):
        rltorch.train(env=env, seeds=64, steps=1000, log_points=1)  # finds the model, and compiles
        began = time.perf_counter()
        result = rltorch.train(env=env, seeds=64, steps=4_000_000, log_points=1)
        print(f"Training, {label}: {result.steps / (time.perf_counter() - began) / 1e6:.0f} million steps a second")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", nargs="?", choices=CASES, help="one case; by default each, in a process of its own")
    case = parser.parse_args().case
    if case:
        measure(case)
    else:
        print("| Environment | Seconds | MB | Result |\n|---|---|---|---|", flush=True)
        for each in CASES:
            subprocess.run([sys.executable, __file__, each], check=True)
        compare_speeds()
