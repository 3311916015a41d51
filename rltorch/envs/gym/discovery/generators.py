"""Stand-ins for Python's and NumPy's generators, which take every branch in turn."""

import math
import random
from collections.abc import Callable
from functools import lru_cache
from itertools import count
from typing import Any, NoReturn

import numpy as np

from rltorch.envs.gym.discovery.branches import MAX_OPTIONS, Branches
from rltorch.envs.gym.discovery.continuous import Continuous, Variate
from rltorch.envs.gym.discovery.inert import Seed, is_inert, is_number
from rltorch.envs.gym.discovery.signals import Doubt
from rltorch.envs.gym.discovery.traces import Weights

TAIL = 1e-13  # the probability that is cut from a distribution with no largest value


def is_fixed(seed: Any) -> bool:
    """Whether a seed is the environment's own choice, and not the one that `reset` is given."""
    if type(seed) is Seed:
        return False
    if is_inert(seed):
        seed.refuse()
    return seed is not None


def _reseed(name: str, seed: Any) -> None:
    if is_fixed(seed):
        raise Doubt(f"it calls {name}({seed}), after which its draws are not random. Seed only with reset's argument")


def _refusal(name: str) -> Callable[..., NoReturn]:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise Doubt(f"it calls {name}, whose outcomes cannot be listed. Draw with choice, integers or random() < p")

    return refuse


class PythonRandom(random.Random):
    """`choice`, `shuffle`, `uniform` and the rest are Python's own, built on the few methods here."""

    def __init__(self, branches: Branches) -> None:
        self.branches = branches

    def __new__(cls, branches: Branches) -> "PythonRandom":
        return super().__new__(cls)

    def seed(self, a: Any = None, version: int = 2) -> None:
        _reseed("random.seed", a)

    def random(self) -> Any:
        return Continuous(Variate(self.branches, normal=False))

    def _randbelow(self, n: int) -> int:
        return self.branches.below(n)

    def getrandbits(self, k: int) -> int:
        return self.branches.below(2**k)

    def gauss(self, mu: float = 0.0, sigma: float = 1.0) -> Any:
        return mu + sigma * Continuous(Variate(self.branches, normal=True))

    normalvariate = gauss
    getstate = _refusal("random.getstate")
    setstate = _refusal("random.setstate")


class _NumPy:
    """What NumPy's two kinds of generator have in common. Each result has the type that theirs has."""

    branches: Branches

    def __init_subclass__(cls) -> None:
        real = cls.__bases__[-1]
        for name in dir(real):
            if not name.startswith("_") and name not in vars(cls) and name not in vars(_NumPy):
                refuse = _refusal(f"np_random.{name}")
                setattr(cls, name, refuse if callable(getattr(real, name)) else property(refuse))

    __reduce__ = _refusal("copy on its generator")

    def random(self, size: Any = None) -> Any:
        return self.uniform(0.0, 1.0, size)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        return _each(lambda a, b: a + (b - a) * Continuous(Variate(self.branches, normal=False)), size, low, high)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return _each(lambda a, b: a + b * Continuous(Variate(self.branches, normal=True)), size, loc, scale)

    def standard_normal(self, size: Any = None) -> Any:
        return self.normal(0.0, 1.0, size)

    def binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        return _each(lambda n, p: self.branches.pick(_binomial(int(n), float(p))), size, n, p)

    def poisson(self, lam: Any = 1.0, size: Any = None) -> Any:
        return _each(lambda mean: self.branches.pick(_poisson(float(mean))), size, lam)

    def geometric(self, p: Any, size: Any = None) -> Any:
        return _each(lambda p: 1 + self.branches.pick(_geometric(float(p))), size, p)

    def multinomial(self, n: int, pvals: Any) -> Any:
        weights = _normalised(pvals, len(pvals))
        return np.bincount([self.branches.pick(weights) for _ in range(n)], minlength=len(weights))

    def choice(self, a: Any, size: Any = None, replace: bool = True, p: Any = None) -> Any:
        items = np.asarray(a)
        n = len(items) if items.ndim else items.item().__index__()
        weights = None if p is None else _normalised(p, n)
        taken: list[int] = []

        def draw() -> int:
            if replace or not taken:
                taken.append(self.branches.below(n) if weights is None else self.branches.pick(weights))
            else:
                left = np.array(weights or [1.0] * n)
                left[taken] = 0
                taken.append(self.branches.pick(_normalised(left / left.sum(), n)))
            return taken[-1]

        index = _each(draw, size)
        return items[index] if items.ndim else index

    def shuffle(self, x: Any) -> None:
        left = list(range(len(x)))
        order = [left.pop(self.branches.below(len(left))) for _ in range(len(x))]
        shuffled = x[order] if isinstance(x, np.ndarray) else [x[at] for at in order]
        for at, item in enumerate(shuffled):
            x[at] = item

    def permutation(self, x: Any) -> Any:
        items = np.arange(x) if np.ndim(x) == 0 else np.array(x)
        self.shuffle(items)
        return items

    def _integers(self, low: Any, high: Any, size: Any, dtype: Any, endpoint: bool = False) -> Any:
        if high is None:
            low, high = 0, low
        drawn = _each(lambda a, b: int(a) + self.branches.below(int(b) - int(a) + endpoint), size, low, high)
        if type(drawn) is not int:
            return drawn.astype(dtype)
        return dtype(drawn) if callable(dtype) else np.dtype(dtype).type(drawn)


class Generator(_NumPy, np.random.Generator):  # type: ignore[misc]
    def __init__(self, branches: Branches) -> None:
        super().__init__(np.random.PCG64(0))
        self.branches = branches

    def integers(
        self, low: Any, high: Any = None, size: Any = None, dtype: Any = np.int64, endpoint: bool = False
    ) -> Any:
        return self._integers(low, high, size, dtype, endpoint)


class RandomState(_NumPy, np.random.RandomState):  # type: ignore[misc]
    def __init__(self, branches: Branches) -> None:
        super().__init__(np.random.PCG64(0))
        self.branches = branches

    def seed(self, seed: Any = None) -> None:
        _reseed("np.random.seed", seed)

    def randint(self, low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Any:
        return self._integers(low, high, size, dtype)

    def rand(self, *shape: int) -> Any:
        return self.random(shape or None)

    def randn(self, *shape: int) -> Any:
        return self.standard_normal(shape or None)

    random_sample = _NumPy.random


def _each(draw: Callable[..., Any], size: Any, *parameters: Any) -> Any:
    """One draw, or an array of them, as NumPy broadcasts a size and parameters."""
    if size is None and all(map(is_number, parameters)):
        return draw(*parameters)
    shape = np.broadcast_shapes(*map(np.shape, parameters)) if size is None else np.broadcast_shapes(size)
    columns = [np.broadcast_to(parameter, shape).ravel().tolist() for parameter in parameters]
    drawn = [draw(*(column[at] for column in columns)) for at in range(math.prod(shape))]
    return np.array(drawn).reshape(shape) if shape or size is not None else drawn[0]


def _normalised(p: Any, n: int) -> Weights:
    weights = np.asarray(p, dtype=np.float64).tolist()
    total = sum(weights)
    if len(weights) != n or min(weights) < 0 or not abs(total - 1) < 1e-4:
        raise ValueError("p is not a probability for each choice")
    return [weight / total for weight in weights]


@lru_cache(1024)
def _binomial(n: int, p: float) -> Weights:
    if n < 0 or not 0 <= p <= 1:
        raise ValueError(f"binomial({n}, {p})")
    return [math.comb(n, k) * p**k * (1 - p) ** (n - k) for k in range(n + 1)]


@lru_cache(1024)
def _poisson(mean: float) -> Weights:
    return _until_tail(lambda k: math.exp(k * math.log(mean) - mean - math.lgamma(k + 1)), mean) if mean else [1.0]


@lru_cache(1024)
def _geometric(p: float) -> Weights:
    return _until_tail(lambda k: p * (1 - p) ** k, 1 / p)


def _until_tail(probability: Callable[[int], float], mean: float) -> Weights:
    """The probabilities of 0, 1, 2 and so on, until a geometric bound on the rest is negligible."""
    weights: list[float] = []
    for k in count():
        weight = probability(k)
        if k > mean and weight <= TAIL * (1 - weight / max(weights[-1], 1e-300)):
            break
        if k == MAX_OPTIONS:
            raise Doubt(f"it draws a number with over {MAX_OPTIONS:,} likely values")
        weights.append(weight)
    return _normalised(weights, len(weights))
