"""Who can get where. These answers depend on no probability's size, so they are exact."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from rltorch.exact.steps import Steps, offsets, ranges


def _graph(source: np.ndarray, target: np.ndarray, nodes: int) -> sparse.csr_array:
    if (source[1:] < source[:-1]).any():
        target = target[np.argsort(source, kind="stable")]
    first = offsets(np.bincount(source, minlength=nodes)).astype(np.int32)
    return sparse.csr_array((np.ones(len(target)), target.astype(np.int32), first), (nodes, nodes))


def hops(source: np.ndarray, target: np.ndarray, origins: np.ndarray) -> np.ndarray:
    """The fewest edges from any of the masked origins to each node, or inf."""
    if origins.all() or not origins.any():
        return np.where(origins, 0, np.inf)
    graph = _graph(source, target, len(origins))
    return np.asarray(csgraph.dijkstra(graph, indices=np.flatnonzero(origins), min_only=True))


def reached(source: np.ndarray, target: np.ndarray, origins: np.ndarray) -> np.ndarray:
    """The nodes to which edges lead from the masked origins, these included."""
    if origins.all() or not origins.any():
        return origins.copy()
    root, first = len(origins), np.flatnonzero(origins)
    graph = _graph(np.append(source, np.full(len(first), root)), np.append(target, first), root + 1)
    found = np.zeros(root + 1, dtype=bool)
    found[csgraph.breadth_first_order(graph, root, return_predecessors=False)] = True
    return found[:root]


def followed(successor: np.ndarray, origins: np.ndarray) -> np.ndarray:
    """The nodes on the paths from these origins, in order, where each node has one successor."""
    root = len(successor)
    first = np.arange(root + 2, dtype=np.int32)
    first[-1] = root + len(origins)
    target = np.concatenate([successor, origins], dtype=np.int32)
    graph = sparse.csr_array((np.ones(len(target)), target, first), (root + 1, root + 1))
    return np.sort(csgraph.breadth_first_order(graph, root, return_predecessors=False)[1:])


def components(source: np.ndarray, target: np.ndarray, nodes: int) -> np.ndarray:
    """A label for each node, shared by those that lead to each other. No edge leads to a higher label."""
    graph = _graph(source, target, nodes)
    graph.sum_duplicates()
    return np.asarray(csgraph.connected_components(graph, connection="strong")[1], dtype=np.intp)


def leads_to(steps: Steps, goals: np.ndarray) -> np.ndarray:
    """[states]: those from which a masked state can be reached."""
    return reached(steps.target, steps.source, goals)


def distances(steps: Steps, allowed: np.ndarray, goals: np.ndarray | bool = False) -> np.ndarray:
    """[states]: the fewest allowed steps to one that may end the episode, or to one of `goals`."""
    edges = allowed[steps.row]
    return hops(steps.target[edges], steps.source[edges], steps.any_row(allowed & (steps.ending > 0)) | goals)


def route(steps: Steps, allowed: np.ndarray, goals: np.ndarray | bool = False) -> np.ndarray:
    """[states]: an allowed row, which heads for the end of the episode wherever that can be done."""
    distance = np.minimum(distances(steps, allowed, goals), steps.states) + 1
    onward = distance[steps.target]
    closer = (steps.ending > 0) | steps.any_edge(onward < distance[steps.source])
    cost = steps.expected(onward) + np.where(closer, 0, 2 * steps.states + 2)
    return steps.best(np.where(allowed, -cost, -np.inf))


def loops(steps: Steps, allowed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The allowed rows that can be taken again and again for ever, and a label for each state.

    States share a label if those rows lead from each to the other. These are the maximal end components.
    """
    inside = allowed & (steps.ending == 0)
    while inside.any():
        edges = inside[steps.row]
        label = components(steps.source[edges], steps.target[edges], steps.states)
        leaving = inside & steps.any_edge(label[steps.source] != label[steps.target])
        if not leaving.any():
            return inside, label
        inside = _without_traps(steps, inside & ~leaving)
    return inside, np.arange(steps.states)


def safe(steps: Steps) -> np.ndarray:
    """[rows]: those after which one can still be sure to finish."""
    allowed = np.ones(len(steps.state), dtype=bool)
    while (lost := allowed & (distances(steps, allowed) == np.inf)[steps.state]).any():
        allowed = _without_traps(steps, allowed & ~lost)
    return allowed


def _without_traps(steps: Steps, allowed: np.ndarray) -> np.ndarray:
    """Drop the rows that may enter a state with no allowed way out, until none is left.

    A corridor closes one state at a time, so each round looks only at the states that have just closed.
    """
    allowed, moves = allowed.copy(), steps.source != steps.target
    exits = allowed & (steps.any_edge(moves) | (steps.ending > 0))
    left = np.bincount(steps.state[exits], minlength=steps.states)
    edges = np.flatnonzero(moves & allowed[steps.row])
    entering = steps.row[edges[np.argsort(steps.target[edges])]]
    counts = np.bincount(steps.target[edges], minlength=steps.states)
    first, closed = offsets(counts), np.flatnonzero(left == 0)
    while len(closed):
        rows = entering[ranges(first[closed], counts[closed])]
        rows = np.unique(rows[allowed[rows]])
        allowed[rows] = False
        states = steps.state[rows]
        np.subtract.at(left, states, 1)
        closed = states[left[states] == 0]
    return allowed
