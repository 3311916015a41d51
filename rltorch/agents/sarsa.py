from rltorch.agents.parts.agent import Agent


class Method(Agent):
    pass
