"""Episodes joined end to start, which makes any task a continuing one."""

from torch import Tensor

from rltorch.agents.parts import batch


def onward_state() -> Tensor:
    """[batch], within `learn`: `t.next_state`, or after termination the first state of the next episode.

    It is where `t.next_action` was drawn.
    """
    state: Tensor = batch.current().position.state
    return state
