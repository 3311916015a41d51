"""How discovery breaks out of the user's code."""

from typing import ClassVar


class Signal(BaseException):
    """Not an `Exception`, so that the user's handlers let it by. A bare `except` is caught out by `raised`."""

    raised: ClassVar[list["Signal"]] = []  # since the present call of the user's code began

    def __init__(self, *args: object) -> None:
        super().__init__(*args)
        Signal.raised.append(self)


class Doubt(Signal):
    """No model can be vouched for. The text says what stood in the way, and what would mend it."""


class Changed(Signal):
    """An attribute that was taken for a constant is not one."""


class Matters(Signal):
    """An attribute does more than its role allows. The argument is its label."""


class Carried(Signal):
    """`reset` reads an attribute, or leaves it as it was. The argument is its label."""


class Pinned(Signal):
    """A step needs the very number in a step counter, and not only which side of a limit it is on."""


class Halt(Signal):
    """Ends a run at a random draw."""
