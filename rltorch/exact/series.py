"""Adding up the rewards of many chains at once, with no equations to solve."""

import numpy as np

from rltorch.exact import graph
from rltorch.exact.steps import EPSILON, Steps


def follow(
    successor: np.ndarray, reward: np.ndarray, starts: np.ndarray, gamma: float, horizon: int, size: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each start's value, total, endlessness and gain, where each node has one successor and the last is the end.

    A jump of 2n steps is two jumps of n. A path is done once a jump takes it to a node that the same jump leads back
    to, or once it has gone further than matters. None has more than `size` nodes.
    """
    value, total, gain = np.zeros((3, len(starts)))
    endless = np.ones(len(starts), dtype=bool)
    jump, plain, discounted, length = successor, reward, reward, 1
    paths, here = np.arange(len(starts)), starts  # `here`: after the steps that `total` has so far
    while True:
        if length >= min(size, 32):  # looking sooner costs more than it saves
            far_enough = length >= size and length > horizon and (gamma == 1 or gamma**length < 1e-40)
            landed = jump[starts]
            returns = jump[landed] == landed
            done = returns | far_enough
            finished, origin, loop = paths[done], starts[done], landed[done]
            if gamma == 1:
                value[finished] = np.where(plain[loop] == 0, plain[origin], np.copysign(np.inf, plain[loop]))
            else:
                lost = -np.expm1(length * np.log(gamma)) if gamma else 1
                value[finished] = discounted[origin] + gamma**length * discounted[loop] / lost
            endless[finished], gain[finished] = loop != len(jump) - 1, plain[loop] / length
            if far_enough:
                gain[paths[~returns]] = _loop_means(successor, reward)[landed[~returns]]
            if jumps := horizon // length:
                total[finished] += plain[here[done]] + (jumps - 1) * plain[jump[here[done]]]
            paths, starts, here = paths[~done], starts[~done], here[~done]
        if not len(paths):
            return value, total, endless, gain
        if horizon & length:
            total[paths] += plain[here]
            here = jump[here]
        plain = plain + plain[jump]
        discounted = plain if gamma == 1 else discounted + gamma**length * discounted[jump]
        jump, length = jump[jump], 2 * length


def _loop_means(successor: np.ndarray, reward: np.ndarray) -> np.ndarray:
    """For each node on a loop, the loop's mean reward."""
    label = graph.components(np.arange(len(successor)), successor, len(successor))
    return np.asarray((np.bincount(label, reward) / np.bincount(label))[label])


def sweep(
    chains: Steps, owner: np.ndarray, start: np.ndarray, gamma: float, horizon: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each policy's value, total and gain, by adding up the expected reward of each step.

    Once each step pays a fixed share of the last, the rest is a geometric series. Without that, only the total is
    known, and the others are left as NaN.
    """
    first, starts = np.searchsorted(owner, np.arange(owner[-1] + 1)), np.flatnonzero(start)
    value, total, gain = np.full((3, len(first)), np.nan)
    plain, discounted = np.zeros((2, len(starts)))
    paid, flow = chains.reward, chains.flow
    rounding = 4 * np.maximum.reduceat(chains.rounding, first)

    def mean(by_start: np.ndarray) -> np.ndarray:
        return np.bincount(owner[starts], by_start * start[starts])

    for t in range(1, horizon + 1):
        now = paid[starts]
        plain += now
        discounted += gamma ** (t - 1) * now
        paid, before = flow @ paid, paid
        if t % 32 or t == horizon:
            continue
        size, left = np.maximum.reduceat(np.abs(before), first), horizon - t
        share = np.minimum(np.maximum.reduceat(np.abs(paid), first) / (size + 1e-300), 1)
        miss = np.abs(paid - share[owner] * before)
        steady = np.maximum.reduceat(miss - rounding[owner] * np.abs(paid), first) <= 0
        negligible = np.maximum.reduceat(miss, first) * left**2 <= EPSILON * np.abs(mean(plain))
        if (done := (steady | negligible) & np.isnan(total)).any():
            rate, upcoming = np.minimum(np.log(share + 1e-300), -1e-300), mean(paid[starts])
            total[done] = (mean(plain) + upcoming * (np.expm1(left * rate) / np.expm1(rate)))[done]
            known = done & steady & (gamma * share <= 0.999)
            value[known] = mean(discounted)[known] + gamma**t * upcoming[known] / (1 - gamma * share[known])
            level = done & (np.maximum.reduceat(paid, first) - np.minimum.reduceat(paid, first) <= 1e-13 * size)
            gain[level] = upcoming[level]
            if not np.isnan(total).any():
                break
    return value, np.where(np.isnan(total), mean(plain), total), gain
