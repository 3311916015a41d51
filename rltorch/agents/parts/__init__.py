"""What agents are built from. `rltorch` offers each of these names too."""

from rltorch.agents.parts.agent import Agent, Task, Transition
from rltorch.agents.parts.arrays import Array
from rltorch.agents.parts.episode import Episode
from rltorch.agents.parts.explore import expectation, pick
from rltorch.agents.parts.flow import rarely, repeat
from rltorch.agents.parts.monte_carlo import MonteCarlo
from rltorch.agents.parts.policies import RANDOM, Predictor, follow
from rltorch.agents.parts.values import Values
from rltorch.config.checks import Count, NonNegative, Share
from rltorch.errors import UserError
from rltorch.fuse.rng import Random

__all__ = [
    "RANDOM", "Agent", "Array", "Count", "Episode", "MonteCarlo", "NonNegative", "Predictor", "Random", "Share", "Task",
    "Transition", "UserError", "Values", "expectation", "follow", "pick", "rarely", "repeat",
]  # fmt: skip
