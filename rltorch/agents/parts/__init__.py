"""What agents are built from. `rltorch` offers each of these names too."""

from rltorch.agents.parts.agent import Agent, Task, Transition
from rltorch.agents.parts.arrays import Array
from rltorch.agents.parts.continuing import onward_state
from rltorch.agents.parts.episode import Episode
from rltorch.agents.parts.explore import Boltzmann, expectation, pick
from rltorch.agents.parts.flow import rarely, repeat
from rltorch.agents.parts.model import Model
from rltorch.agents.parts.monte_carlo import MonteCarlo
from rltorch.agents.parts.policies import RANDOM, Predictor, follow
from rltorch.agents.parts.predecessors import Predecessors
from rltorch.agents.parts.priority_queue import PriorityQueue
from rltorch.agents.parts.traces import TraceKind, Traces
from rltorch.agents.parts.values import Values
from rltorch.agents.parts.weighted import WeightedAverage
from rltorch.agents.parts.window import Steps, Window
from rltorch.config.checks import Count, NonNegative, Share
from rltorch.errors import UserError
from rltorch.fuse.rng import Random

__all__ = [
    "RANDOM",
    "Agent",
    "Array",
    "Boltzmann",
    "Count",
    "Episode",
    "Model",
    "MonteCarlo",
    "NonNegative",
    "Predecessors",
    "Predictor",
    "PriorityQueue",
    "Random",
    "Share",
    "Steps",
    "Task",
    "TraceKind",
    "Traces",
    "Transition",
    "UserError",
    "Values",
    "WeightedAverage",
    "Window",
    "expectation",
    "follow",
    "onward_state",
    "pick",
    "rarely",
    "repeat",
]
