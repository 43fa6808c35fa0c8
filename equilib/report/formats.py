"""Results for other programs: JSON, CSV and pandas."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Sequence
from math import isfinite, nan
from pathlib import Path
from typing import Any

from equilib.errors import ScenarioError, located
from equilib.files import read_bytes
from equilib.report.figures import by_coordinate, estimates, sensitivities
from equilib.result import Result

# Each row carries the status, so that a failed run cannot pass for a good one once it is in a spreadsheet.
COLUMNS = ("quantity", "name", "label", "estimate", "standard_error", "low", "high", "status")


def tidy_rows(result: Result) -> Iterator[tuple[str | float, ...]]:
    """One row of `COLUMNS` for each number that the result estimates."""
    for quantity, figures in estimates(result).items():
        for group in figures:
            for name, label, (estimate, error, low, high) in group.rows():
                yield quantity, name, label, estimate, error, low, high, result.status
    bare = {f"equilibrium {number}": point for number, point in enumerate(result.equilibria[1:], 2)}
    bare |= {f"sensitivity to {name}": derivatives for name, derivatives in sensitivities(result).items()}
    for quantity, vector in bare.items():
        for group in by_coordinate(result, vector):
            for name, label, (value,) in group.rows():
                yield quantity, name, label, value, nan, nan, nan, result.status


def to_json(content: dict[str, Any]) -> str:
    """Strict JSON with one key a line. Indenting the arrays too would be several times slower."""
    lines = (f"  {json.dumps(key)}: {json.dumps(value, allow_nan=False)}" for key, value in content.items())
    return "{\n" + ",\n".join(lines) + "\n}"


def to_csv(columns: Sequence[str], rows: Iterable[Sequence[str | float]]) -> str:
    stream = io.StringIO()
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(map(_cell, columns))
    writer.writerows(map(_cell, row) for row in rows)
    return stream.getvalue().removesuffix("\n")


def _cell(value: str | float) -> str | float:
    if not isinstance(value, str):
        return value if isfinite(value) else ""
    text = value.replace("\r", " ")
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text  # or a spreadsheet would run it


def to_frame(result: Result, everything: bool) -> Any:
    import pandas as pd

    frame = pd.DataFrame(tidy_rows(result), columns=COLUMNS)
    if everything:
        return frame
    frame = frame[frame["quantity"] == "strategy"].drop(columns=["quantity", "status"]).set_index("name")
    return frame if any(frame["label"]) else frame.drop(columns="label")


def load_result(path: Path | str) -> Result:
    """The result that `equilib solve --json` saved."""
    path = Path(path)
    content = read_bytes(path)
    with located(file=path):
        try:
            saved = json.loads(content)
        except (RecursionError, ValueError) as error:
            raise ScenarioError(f"this is not JSON, as `equilib solve --json` writes: {error}") from None
        return Result.from_dict(saved)
