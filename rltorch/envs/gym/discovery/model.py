"""From the nodes that a search found to the smallest MDP that acts as they do."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from rltorch.envs.gym.discovery.search import END, Outcome, Outcomes, Search, rounded
from rltorch.envs.gym.discovery.signals import Doubt
from rltorch.envs.spaces import Numbered, Space
from rltorch.exact.mdp import MDP

MAX_OUTCOMES = 1_000_000  # where each age has states of its own
MAX_MERGING = 2_000_000  # outcomes looked at; past this the states stay apart


@dataclass(frozen=True)
class Model:
    mdp: MDP
    observations: Space

    def checksum(self) -> str:
        """Equal for models on which one table means the same."""
        seen_as = None if self.mdp.seen_as is None else self.mdp.seen_as.tolist()
        text = repr((self.mdp.fingerprint(), self.mdp.time_limit, seen_as, self.observations.state()))
        return hashlib.sha256(text.encode()).hexdigest()[:16]


class State(NamedTuple):
    node: int
    observation: int
    age: int  # always 0 where it matters only for the time limit


class Graph:
    """The states of a finished search, in the order in which an episode can first reach them."""

    def __init__(self, search: Search) -> None:
        self.search = search
        self.length = len(search.frontiers)  # of the longest episode, if age matters
        last = [search.row(node, self.length - 1) for node in search.frontiers[-1]] if self.length else []
        truncates = any(row.truncates for row in last)
        if truncates or any(row.onward for row in last):
            self.ageless = search.extend_past_the_limit()
        else:
            self.ageless = all(map(search.is_ageless, search.rows))
        self.time_limit = self.length if truncates or not self.ageless else None

        self.starts = [{State(*key, 0): p for key, p in start.items()} for start in search.starts]
        self.states = list(dict.fromkeys(state for start in self.starts for state in start))
        self.size = 0
        self.observations = {state.observation for state in self.states}
        found = set(self.states)
        for state in self.states:
            for _, outcome, _ in self.outcomes(state):
                self.size += 1
                self.observations.add(outcome.observation)
                if outcome.node != END and (following := self.after(state, outcome)) not in found:
                    found.add(following)
                    self.states.append(following)
            if self.size > MAX_OUTCOMES and not self.ageless:
                raise Doubt(
                    f"what it does depends on the step count, which gives over {MAX_OUTCOMES:,} outcomes. "
                    "If the count only ends episodes, return truncated there, and not terminated"
                )

    def after(self, state: State, outcome: Outcome) -> State:
        return State(outcome.node, outcome.observation, 0 if self.ageless else state.age + 1)

    def actions(self, state: State) -> dict[int, Outcomes]:
        if self.ageless:
            return self.search.rows[state.node][0].actions
        if state.age < self.length:
            return self.search.row(state.node, state.age).actions
        # The time limit has ended the episode. A learner still reads this observation's row, but never acts on it.
        legal = self.search.legal(self.search.nodes[state.node])
        return {action: {Outcome(END, state.observation, 0.0, 0.0, False): 1.0} for action in legal}

    def outcomes(self, state: State) -> Iterator[tuple[int, Outcome, float]]:
        for action, outcomes in self.actions(state).items():
            for outcome, p in outcomes.items():
                yield action, outcome, p


def build(search: Search) -> Model:
    graph = Graph(search)
    blocks = merge(graph)
    if len({rounded((blocks[state], p) for state, p in start.items()) for start in graph.starts}) > 1:
        raise search.outlasts_reset()
    leaders: dict[Hashable, State] = {}  # the first state of each block
    for state in graph.states:
        leaders.setdefault(blocks[state], state)

    # The first block with an observation takes its number, and the others follow all of those.
    space, renumbered = _in_order(search.problem.observations, graph.observations)
    numbers: dict[Hashable, int] = {}
    firsts: dict[int, State] = {}  # by observation
    seen_as = list(range(space.size))
    for block, state in leaders.items():
        first = firsts.setdefault(state.observation, state)
        if first is state:
            numbers[block] = renumbered[state.observation]
        elif graph.actions(first).keys() == graph.actions(state).keys():
            numbers[block] = len(seen_as)
            seen_as.append(renumbered[state.observation])
        else:
            label = search.problem.observations.label(state.observation)
            raise Doubt(f"the observation {label} comes with different masks. Put what decides the mask in it")

    totals: defaultdict[tuple[int, int, int, float, bool, float], float] = defaultdict(float)
    for block, here in numbers.items():
        state = leaders[block]
        for action, outcome, p in graph.outcomes(state):
            ends = outcome.node == END
            there = renumbered[outcome.observation] if ends else numbers[blocks[graph.after(state, outcome)]]
            totals[here, action, there, outcome.reward, ends, outcome.noise] += p
    start = np.zeros(len(seen_as))
    for state, p in graph.starts[0].items():
        start[numbers[blocks[state]]] += p

    keys = sorted(totals)  # so that the model does not depend on the order of discovery
    here, action, there, reward, terminated, noise = np.array(keys).T
    mdp = MDP(
        *(here, action, there, [totals[key] for key in keys], reward, terminated),
        noise=noise,
        start=start,
        time_limit=graph.time_limit,
        states=len(seen_as),
        actions=search.problem.actions.size,
        seen_as=torch.tensor(seen_as) if len(seen_as) > space.size else None,
    )
    return Model(mdp, space)


def merge(graph: Graph) -> dict[State, Hashable]:
    """A block for each state. Those of one block look alike, and so does all that follows (a bisimulation)."""
    blocks: dict[State, Hashable] = {state: state.observation for state in graph.states}
    counts = Counter(blocks.values())
    alike = [state for state in graph.states if counts[state.observation] > 1]

    def behaviour(state: State) -> Hashable:
        return blocks[state], rounded(
            ((action, each.reward, each.noise, None if each.node == END else blocks[graph.after(state, each)]), p)
            for action, each, p in graph.outcomes(state)
        )

    names: dict[Hashable, Hashable] = {}
    if not graph.ageless:  # a state's successors are all older, so one pass from the oldest settles them
        for state in reversed(alike):
            blocks[state] = names.setdefault(behaviour(state), state)
        return blocks
    for _ in range(1 + MAX_MERGING * len(graph.states) // (graph.size * len(alike) + 1)):
        before = len({blocks[state] for state in alike})
        names = {}
        blocks |= {state: names.setdefault(behaviour(state), state) for state in alike}
        if len(names) == before:
            return blocks
    return {state: state for state in graph.states}


def _in_order(space: Space, occurring: set[int]) -> tuple[Space, dict[int, int]]:
    """Observations that were numbered as they occurred are sorted. Gives the space, and the new number of each."""
    if not isinstance(space, Numbered):
        return space, {number: number for number in occurring}
    try:
        order = sorted(occurring, key=space.value)
    except TypeError:
        order = sorted(occurring, key=lambda number: repr(space.value(number)))
    return Numbered(None, [space.value(number) for number in order]), {old: new for new, old in enumerate(order)}
