"""The options of a solve: keywords in Python, flags on the command line, and keys of `[solver]`."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Options:
    method: Literal["sfb", "saa"] | None = None
    samples: int = 1_000_000
    seed: int = 0
    level: float = 0.95
    batch: int | None = None
    step: float | None = None
    step_exponent: float | None = None
    starts: int = 5
    threads: int | None = None

    @property
    def as_written(self) -> bool:
        """Whether to run the paper's iteration with the given steps, in place of the automatic one."""
        return self.batch is not None
