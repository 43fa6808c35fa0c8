"""Checks the keys of the small tables that point at files, such as `{ file, column }`."""

import reprlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from equilib.errors import ScenarioError, refuse_unknown


def check_keys(table: Mapping[str, Any], required: Sequence[str], optional: Sequence[str] = ()) -> None:
    refuse_unknown("key", table, [*required, *optional])
    for key in required:
        if key not in table:
            raise ScenarioError(f"is missing. This table needs {' and '.join(required)}.", key)


def text_at(table: Mapping[str, Any], key: str) -> str:
    if not isinstance(table[key], str | Path):
        raise ScenarioError(f"must be text in quotes, but is {reprlib.repr(table[key])}.", key)
    return str(table[key])
