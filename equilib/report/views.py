"""Picks the page and the rows for each kind of findings."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from equilib.errors import ScenarioError, located
from equilib.files import read_bytes
from equilib.report import comparison, solution, study, sweep
from equilib.report.formats import Sheet
from equilib.report.page import Page, Paragraph
from equilib.result import Findings, Result
from equilib.studies.findings import Comparison, Study, Sweep


class _View(NamedTuple):
    summary: Callable[[Any], Page]  # the verdict, and how it was reached
    details: Callable[[Any], Page]
    sheet: Callable[[Any], Sheet]


_VIEWS: dict[type[Findings], _View] = {
    kind: _View(module.summary, module.details, module.sheet)
    for kind, module in {Result: solution, Comparison: comparison, Sweep: sweep, Study: study}.items()
}


def summary_of(findings: Findings, *, messages: bool = True) -> Page:
    title: Page = [Paragraph(findings.title, "title")] if findings.title else []
    return title + _VIEWS[type(findings)].summary(findings) + [Paragraph(m) for m in findings.messages if messages]


def details_of(findings: Findings) -> Page:
    return _VIEWS[type(findings)].details(findings)


def page_of(findings: Findings, *, messages: bool = True) -> Page:
    """With `messages=False` the caller shows `findings.messages` elsewhere."""
    return summary_of(findings, messages=messages) + details_of(findings)


def rows_of(findings: Findings) -> Sheet:
    return _VIEWS[type(findings)].sheet(findings)


def to_frame(findings: Findings) -> Any:
    import pandas as pd

    columns, rows = rows_of(findings)
    return pd.DataFrame(rows, columns=columns)


def load_result(path: Path | str) -> Any:
    """The `Result`, `Comparison`, `Sweep` or `Study` that a command saved with `--json`."""
    path = Path(path)
    content = read_bytes(path)
    with located(file=path):
        try:
            saved = json.loads(content)
        except (RecursionError, ValueError) as error:
            raise ScenarioError(f"this is not JSON, as `--json` writes: {error}") from None
        command = saved.get("command") if isinstance(saved, dict) else None
        return next((kind for kind in _VIEWS if kind.command == command), Result).from_dict(saved)
