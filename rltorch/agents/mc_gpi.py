from typing import Literal

from rltorch.agents.parts.agent import Agent
from rltorch.config.checks import Count


class Method(Agent):
    default_lr = "harmonic"
    visit: Literal["first", "every", "last"] = "first"
    starts: Literal["auto", "all", "env"] = "auto"
    max_length: Count = 25
    round_steps: Count | None = None
    explores = False
