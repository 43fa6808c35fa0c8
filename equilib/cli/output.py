"""Where a command's result, messages and progress go."""

import sys
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import click

from equilib.errors import EquilibWarning, ScenarioError
from equilib.files import check_writable, write_atomically
from equilib.report import Page, print_page, printable, to_text

_PROGRESS_AFTER = 1.0  # seconds


@dataclass(frozen=True)
class Destination:
    format: str  # "table", "json" or "csv"
    path: Path | None  # None for standard output

    @classmethod
    def chosen(cls, as_json: bool, as_csv: bool, path: Path | None, scenario: Path) -> "Destination":
        """What the output flags ask for. Call it before computing, so that a bad path wastes no work."""
        if as_json and as_csv:
            raise click.UsageError("Choose one of --json and --csv.")
        if path == Path("-"):
            path = None
        if path:
            check_writable(path)
            if path.resolve() == scenario.resolve():
                raise ScenarioError(f"'{path}' is the scenario itself. Choose another name.", "--output")
        by_suffix = {".json": "json", ".csv": "csv"}.get(path.suffix.lower() if path else "", "table")
        return cls("json" if as_json else "csv" if as_csv else by_suffix, path)

    def write(self, content: str | Page) -> None:
        """A result that cannot be saved goes to standard output, so it is not lost."""
        if self.path is None:
            return click.echo(content) if isinstance(content, str) else print_page(content)
        try:
            write_atomically(self.path, (content if isinstance(content, str) else to_text(content)) + "\n")
        except ScenarioError:
            Destination(self.format, None).write(content)
            raise


def tell(messages: Iterable[str]) -> None:
    for message in messages:
        click.echo(printable(message), err=True)


@contextmanager
def computing() -> Iterator[Callable[[int, int], None]]:
    """Gives a callback for progress, whose bar appears on a terminal once a run proves long.

    Warnings about a status are silenced, because commands print the result's messages themselves.
    """
    started = time.monotonic()
    bar = None

    def progress(done: int, total: int) -> None:
        nonlocal bar
        if bar is None:
            if time.monotonic() - started < _PROGRESS_AFTER or not sys.stderr.isatty():
                return
            from rich.console import Console
            from rich.progress import Progress

            bar = stack.enter_context(Progress(console=Console(stderr=True), transient=True, redirect_stdout=False))
            bar.add_task("Sampling")
        bar.update(bar.task_ids[0], completed=done, total=total)

    with ExitStack() as stack, warnings.catch_warnings(action="ignore", category=EquilibWarning):
        yield progress
