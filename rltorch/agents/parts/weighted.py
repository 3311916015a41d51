"""Averages in which some samples count for more than others."""

from typing import Any

import torch
from torch import Tensor

from rltorch.agents.parts import batch
from rltorch.agents.parts.batch import ERROR
from rltorch.agents.parts.values import Values


class WeightedAverage:
    """Keeps each cell of a table at mean(weight * target) / mean(weight). Both means move at the job's step size."""

    def __init__(self, table: Values) -> None:
        self.table = table
        self.products = Values(*table.shape, fill=0)
        self.weights = Values(*table.shape, fill=0)

    def update(self, cell: Any, target: Tensor, weight: Tensor) -> None:
        b, has_weight = batch.current(), weight > 0
        b.assign(ERROR, b.variables[ERROR] + (target - self.table[cell]).abs(), has_weight)
        errors = b.variables[ERROR]

        self.products.update(cell, weight * target)
        self.weights.update(cell, weight)
        self.table.update(cell, self.products[cell] / self.weights[cell], has_weight, rate=torch.ones_like(target))
        b.variables[ERROR] = errors  # the three updates are one sample, with one error
