"""Timing, in this process or a fresh one, and the tables that show it."""

import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).resolve().parent
PROJECT = PACKAGE.parents[1]


class RunError(Exception):
    """A measured process failed, so its time means nothing."""


@dataclass(frozen=True)
class Run:
    """A whole process."""

    seconds: float
    peak: int
    value: Any = None

    @property
    def memory(self) -> str:
        return f"{self.peak / 2**20:,.0f} MiB"


def timed(function: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    """The least time of some calls, and the last one's value."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        value = function()
        times.append(time.perf_counter() - start)
    return min(times), value


def python(*arguments: object, **environment: Path) -> Run:
    launch = [sys.executable, "-IS", PACKAGE / "launcher.py", sys.executable, *map(str, arguments)]
    # An installed package has its bytecode, so let a checkout keep its own.
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    done = subprocess.run(launch, env=inherited | environment, capture_output=True, text=True, check=True)
    status, wall, peak = done.stdout.split()
    if int(status):
        print(done.stderr, file=sys.stderr)
        raise RunError(f"exit status {status}")
    return Run(float(wall), int(peak))


def command(*arguments: object, repeats: int = 1, **environment: Path) -> Run:
    """The quickest of some runs of `equilib ARGUMENTS`. A status other than "ok" is a failure."""
    return min((python("-m", "equilib", *arguments, **environment) for _ in range(repeats)), key=lambda r: r.seconds)


def isolated(function: Callable[..., Any], *arguments: object, **environment: Path) -> Run:
    """One call in a process of its own, so that no other's imports, threads or memory count."""
    with tempfile.TemporaryDirectory() as folder:
        job = Path(folder) / "job"
        job.write_bytes(pickle.dumps(partial(function, *arguments)))
        run = python("-m", "speed.measure", job, PYTHONPATH=PACKAGE.parent, **environment)
        return replace(run, value=pickle.loads(job.read_bytes()))


def seconds(value: float) -> str:
    return f"{value:.3g} s"


def ratio(value: float) -> str:
    return f"{value:.2g}x" if value < 1 else f"{value:,.1f}x"


def table(title: str, note: str, *columns: str) -> None:
    print(f"\n## {title}\n\n{note}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


@contextmanager
def failure_as_row(*cells: object) -> Iterator[None]:
    """One failure shows in the table, and does not cost the rest of the run."""
    try:
        yield
    except RunError as error:
        row(*cells, f"**failed**: {error}")


if __name__ == "__main__":
    path = Path(sys.argv[1])
    path.write_bytes(pickle.dumps(pickle.loads(path.read_bytes())()))
