"""Turn the stages of a bake, and the launches within them, into one fraction that only rises."""

import time
from collections.abc import Callable

# How many launches a stage makes, and which of them is the long one, depends on the mesh. So a launch counts only
# once it has taken this many seconds, and is then taken to be most of what is left of its stage.
_LONG = 0.1
_MOST = 0.7


class Progress:
    def __init__(self, tell: Callable[[str, float], object] | None) -> None:
        self._tell = tell or (lambda stage, fraction: None)
        self._stage = ""
        self._done = self._end = 0.0
        self._span = (0.0, 1.0)
        self._launch = (0.0, 0.0)  # when it began, and the fraction that was done then
        self._share = 1.0

    def use(self, share: float) -> None:
        """Let the stages that follow fill this share of what is left."""
        self._span = (self._done, share * (1.0 - self._done))

    def stage(self, name: str, begin: float, end: float) -> None:
        first, length = self._span
        self._stage, self._end, self._share = name, first + length * end, 1.0
        self._reach(first + length * begin)

    def on_chunk(self, share: float) -> None:
        if share < self._share:
            self._launch = (time.monotonic(), self._done)
        self._share = share
        began, done = self._launch
        if time.monotonic() - began > _LONG:
            self._reach(done + (self._end - done) * _MOST * share)

    def finish(self) -> None:
        self._stage = "done"
        self._reach(1.0)

    def _reach(self, fraction: float) -> None:
        self._done = min(max(self._done, fraction), 1.0)
        self._tell(self._stage, self._done)
