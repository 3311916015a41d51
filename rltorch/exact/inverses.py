"""Ways to solve x = b + J x, where J holds a chain's chances of jumping from each state to another."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial
from threading import Thread
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse import linalg

from rltorch.exact import graph

Inverse = Callable[[np.ndarray], np.ndarray]
DENSE = 90  # states, up to which a sparse matrix costs more than it saves
SMALL_LOOP = 300  # states that lead to each other, up to which factors are cheap in any order
SMALL_GRID = 50_000  # states, up to which factors are cheap if jumps are short


class Jumps(NamedTuple):
    states: int
    source: np.ndarray  # [edges]
    target: np.ndarray
    chance: np.ndarray

    def matrix(self) -> sparse.csr_array:
        return sparse.csr_array((self.chance, (self.source, self.target)), (self.states, self.states))


def quick_inverses(jumps: Jumps, batched: bool = False) -> Iterator[Inverse]:
    """Approximate inverses, the most promising first.

    Iteration is quick on well-mixed chains, where factors fill in. Factors are quick on mazes, where it crawls.
    `batched` asks for a method that gives each unconnected part the same bits whatever the other parts are.
    """
    if jumps.states <= DENSE and not batched:
        yield _dense(jumps)
        return
    label = graph.components(jumps.source, jumps.target, jumps.states)
    one_way = np.bincount(jumps.source).max(initial=0) <= 1
    with suppress(RuntimeError):  # a pivot that rounds to 0
        if one_way or np.bincount(label).max() <= SMALL_LOOP:
            yield _factors(jumps, np.argsort(label, kind="stable"), "NATURAL")
        else:
            like_a_grid = np.abs(jumps.source - jumps.target).mean() ** 2 <= jumps.states <= SMALL_GRID
            if not like_a_grid:
                yield partial(_iterate, sparse.eye_array(jumps.states, format="csr") - jumps.matrix())
            yield _factors(jumps, np.arange(jumps.states), "COLAMD")


def _dense(jumps: Jumps) -> Inverse:
    """Factors of the transpose need no exchange of rows, which would mix values of different sizes."""
    matrix = np.eye(jumps.states)
    np.subtract.at(matrix, (jumps.source, jumps.target), jumps.chance)
    factors, pivots, _ = lapack.dgetrf(matrix.T)
    return lambda b: np.asarray(lapack.dgetrs(factors, pivots, b, trans=1)[0])


def _factors(jumps: Jumps, order: np.ndarray, reordering: str) -> Inverse:
    diagonal, place = np.arange(jumps.states), np.empty(jumps.states, dtype=np.int32)
    place[order] = diagonal
    entries = np.append(np.ones(jumps.states), -jumps.chance)
    rows, columns = place[np.append(diagonal, jumps.source)], place[np.append(diagonal, jumps.target)]
    matrix = sparse.csc_array((entries, (rows, columns)), (jumps.states, jumps.states))
    factorise = partial(
        linalg.splu, matrix, reordering, diag_pivot_thresh=0, relax=1, panel_size=1, options={"SymmetricMode": True}
    )
    factors = factorise() if reordering == "NATURAL" else _interruptibly(factorise)
    return lambda b: np.asarray(factors.solve(b[order])[place])


def _interruptibly(call: Callable[[], Any]) -> Any:
    """Native code is deaf to Ctrl-C, so it runs in a thread that nothing has to wait for at exit."""
    future: Future[Any] = Future()

    def work() -> None:
        try:
            future.set_result(call())
        except Exception as error:
            future.set_exception(error)

    Thread(target=work, daemon=True).start()
    while not future.done():
        wait([future], timeout=0.1)
    return future.result()


def _iterate(matrix: sparse.csr_array, b: np.ndarray) -> np.ndarray:
    """NaN if it makes no headway."""
    size = np.abs(b).max()
    if size == 0:
        return b
    b = b / size
    for method in (_bicgstab, lambda matrix, b: linalg.gcrotmk(matrix, b, rtol=1e-9, maxiter=10)[0]):
        x = method(matrix, b)
        residual = b - matrix @ x
        if _dot(residual, residual) <= 1e-6 * _dot(b, b):
            return np.asarray(x * size)
    return np.full(len(b), np.nan)


def _bicgstab(matrix: sparse.csr_array, b: np.ndarray) -> np.ndarray:
    """Van der Vorst's method (1992). SciPy's fails on a lone reward, and its BLAS threads stall a busy machine."""
    shadow = np.random.default_rng(0).standard_normal(len(b))
    x, residual, direction = np.zeros(len(b)), b, b
    rho, enough = _dot(shadow, b), 1e-20 * _dot(b, b)
    for _ in range(200):
        image = matrix @ direction
        alpha = rho / _dot(shadow, image)
        x += alpha * direction
        halfway = residual - alpha * image
        if not _dot(halfway, halfway) > enough:
            break
        correction = matrix @ halfway
        omega = _dot(correction, halfway) / _dot(correction, correction)
        x += omega * halfway
        residual = halfway - omega * correction
        last, rho = rho, _dot(shadow, residual)
        direction = residual + (rho / last) * (alpha / omega) * (direction - omega * image)
    return x


def _dot(a: np.ndarray, b: np.ndarray) -> np.float64:
    return np.float64(np.einsum("i,i", a, b))


class Reduction:
    """Remove states one after another, and send their visitors on (Grassmann, Taksar and Heyman, 1985).

    It never subtracts, so it is accurate however rarely the chain is left. It is also the slowest method.
    """

    def __init__(self, jumps: Jumps, leak: np.ndarray) -> None:
        self.rounds: list[tuple[np.ndarray, sparse.csr_array, sparse.csr_array, np.ndarray]] = []
        flow, shuffle = jumps.matrix(), np.random.default_rng(0)
        while states := len(leak):
            edges = flow.tocoo()
            moves = edges.row != edges.col
            source, target, chance = edges.row[moves], edges.col[moves], edges.data[moves]
            out = leak + np.bincount(source, chance, states)
            chance, leak = chance / out[source], leak / out
            flow = Jumps(states, source, target, chance).matrix()

            # Of two neighbours, the one whose removal would add more edges stays for a later round.
            fill = np.bincount(source, minlength=states) * np.bincount(target, minlength=states)
            rank = fill + shuffle.random(states)
            stays = np.zeros(states, dtype=bool)
            stays[np.where(rank[source] > rank[target], source, target)] = True
            kept = flow[stays]
            into, onward = kept[:, ~stays], flow[~stays][:, stays]
            self.rounds.append((stays, into, onward, out))
            flow, leak = kept[:, stays] + into @ onward, leak[stays] + into @ leak[~stays]

    def __call__(self, b: np.ndarray) -> np.ndarray:
        removed = []
        for stays, into, _, out in self.rounds:
            b = b / out
            removed.append(b[~stays])
            b = b[stays] + into @ removed[-1]
        x = b
        for stays, _, onward, _ in reversed(self.rounds):
            known, x = x, np.empty(len(stays))
            x[stays] = known
            x[~stays] = removed.pop() + onward @ known
        return x
