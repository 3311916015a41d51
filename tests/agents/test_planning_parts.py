"""The parts of the planners, as a user's own agent meets them."""

import numpy as np
import pytest
import torch
from helpers import random_mdp

import rltorch
from rltorch.agents.parts.priority_queue import PriorityQueue

STATES, ACTIONS, STEPS = 20, 3, 1500


class Juggler(rltorch.Agent):
    """Pushes a random pair at one of a few priorities, and pops so that the queue first fills and then drains."""

    def setup(self, states, actions):
        self.Q = rltorch.Values(states, actions)
        self.queue = PriorityQueue(STATES, ACTIONS)
        self.pushed, self.popped = rltorch.Array(STEPS, 3, dtype=int), rltorch.Array(STEPS, 2, 2, dtype=int, fill=-1)

    def learn(self, t, random):
        now, entry = self.clock.steps - 1, (random.integer(STATES), random.integer(ACTIONS), random.integer(6))
        self.pushed[now] = torch.stack(entry, -1)
        self.queue.push(*entry)
        count = random.integer(3) * (now % 300 > 100) + (now % 300 > 250)

        def pop(i):
            self.popped[now, i] = torch.stack(self.queue.pop(), -1)

        rltorch.repeat(count.clamp(max=2), pop, until=self.queue.is_empty)


def test_the_queue_gives_the_highest_priority_and_then_the_lowest_pair():
    result = rltorch.train(algo=Juggler, env=random_mdp(0), steps=STEPS, seeds=3, log_points=1, backend="fused")
    for pushed, popped in zip(result.tables["pushed"][0].tolist(), result.tables["popped"][0].tolist(), strict=True):
        queue, lengths = {}, []
        for (state, action, priority), pairs in zip(pushed, popped, strict=True):
            queue[state, action] = max(priority, queue.get((state, action), 0))
            for pair in [tuple(pair) for pair in pairs if pair != [-1, -1]]:
                assert pair == max(sorted(queue), key=queue.get)
                del queue[pair]
            lengths.append(len(queue))
        assert (min(lengths), max(lengths) > 40) == (0, True)


@pytest.mark.parametrize("algo", ["dyna_q", "prioritized_sweeping"])
def test_planners_reach_the_optimum_of_a_deterministic_problem(algo):
    mdp = random_mdp(2, states=12, outcomes=1)
    keys = {"gamma": 0.8, "lr.alpha": 1, "explore.epsilon": 1, "env.time_limit": 3, "steps": 2000, "log_points": 1}
    result = rltorch.train(algo=algo, env=mdp, seeds=2, **keys)
    for q in result.q[0]:
        np.testing.assert_allclose(q[mdp.legal], rltorch.solve(mdp, 0.8).q[mdp.legal], atol=1e-3)
