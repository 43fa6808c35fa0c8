"""Results for other programs: JSON, CSV and pictures."""

import csv
import io
import json
from collections.abc import Iterable, Sequence
from math import isfinite
from pathlib import Path
from typing import Any, NamedTuple

import pydantic_core

from equilib.errors import ScenarioError

Row = Sequence[str | float]


class Sheet(NamedTuple):
    columns: Sequence[str]
    rows: Iterable[Row]


def plot_format(path: Path) -> str:
    if (suffix := path.suffix.lower()) not in (".png", ".svg", ".pdf", ".jpg", ".jpeg"):
        raise ScenarioError(f"cannot tell the format of '{path}'. End the name in .png, .svg, .pdf or .jpg.")
    return suffix[1:]


def to_json(content: dict[str, Any]) -> str:
    """Strict JSON with one key a line."""

    def encoded(value: Any) -> str:
        if isinstance(value, str):  # it may hold a file's name that is not Unicode, which pydantic refuses
            return json.dumps(value)
        return pydantic_core.to_json(value, inf_nan_mode="null", ensure_ascii=True).decode()  # far faster on floats

    lines = (f"  {encoded(key)}: {encoded(value)}" for key, value in content.items())
    return "{\n" + ",\n".join(lines) + "\n}"


def to_csv(columns: Sequence[str], rows: Iterable[Row]) -> str:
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
