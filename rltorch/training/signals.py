"""Holding signals back until the tables are in a state that can be saved."""

import signal
import threading
from types import FrameType
from typing import Any


def _numbers(*names: str) -> list[int]:
    return [getattr(signal, name) for name in names if hasattr(signal, name)]


class Signals:
    """Ctrl-C asks the job to stop, and a second one interrupts it at once.

    SIGTERM and SIGHUP do the same, unless the program has its own use for them, as submitit has. A cluster warns of
    a requeue by SIGUSR1 or SIGUSR2: their handlers run once the job has been saved.
    """

    def __init__(self) -> None:
        self.stop = False
        self.waiting: list[int] = []
        self.previous: dict[int, Any] = {}

    def __enter__(self) -> "Signals":
        if threading.current_thread() is threading.main_thread():
            fatal = [n for n in _numbers("SIGTERM", "SIGHUP") if signal.getsignal(n) == signal.SIG_DFL]
            handled = [n for n in _numbers("SIGUSR1", "SIGUSR2") if callable(signal.getsignal(n))]
            self.previous = {number: signal.signal(number, self._stop) for number in (signal.SIGINT, *fatal)}
            self.previous |= {number: signal.signal(number, self._wait) for number in handled}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self.previous.items():
            signal.signal(number, handler)
        self.pass_on()

    def _stop(self, number: int, _: FrameType | None) -> None:
        if self.stop and number == signal.SIGINT:
            raise KeyboardInterrupt
        self.stop = True

    def _wait(self, number: int, _: FrameType | None) -> None:
        self.waiting.append(number)

    def pass_on(self) -> None:
        while self.waiting:
            number = self.waiting.pop(0)
            self.previous[number](number, None)
