"""Turns an entry of `[parameters]` into numbers, whether it holds them or points at a file."""

import reprlib
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from equilib import limits
from equilib.contracts import Array
from equilib.errors import ScenarioError, located, unknown
from equilib.files.graphs import Graph, read_graph
from equilib.files.keys import check_keys, text_at
from equilib.files.tables import read_table

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True)
class Parameter:
    value: "Array | csr_array[np.float64] | str"  # text is a formula of other parameters
    standard_error: Array | None = None  # of the value's shape, unless that is a formula
    labels: list[str] | None = None  # a graph's node ids
    messages: list[str] = field(default_factory=list)


def resolve_parameter(value: Any, folder: Path) -> Parameter:
    """The parameter that `value` describes. Its files are relative to `folder`."""
    if isinstance(value, Mapping):
        return _from_table(value, folder)
    # An object can come from these libraries only if they are loaded, and they are slow to load.
    if (networkx := sys.modules.get("networkx")) and isinstance(value, networkx.Graph):
        value = Graph.from_networkx(value)
    if isinstance(value, Graph):
        return Parameter(value.matrix, labels=value.labels, messages=value.messages)
    if (sparse := sys.modules.get("scipy.sparse")) and sparse.issparse(value):
        matrix = sparse.csr_array(value, dtype=float, copy=True)
        if matrix.ndim != 2 or not np.isfinite(matrix.data).all():
            raise ScenarioError("a sparse parameter must be a matrix of finite numbers.")
        return Parameter(matrix)
    return Parameter(value if isinstance(value, str) else _from_literal(value))


def _from_table(table: Mapping[str, Any], folder: Path) -> Parameter:
    if "kind" in table:
        if text_at(table, "kind").strip().lower() != "graph":
            problem = unknown("parameter kind", table["kind"], ["graph"])
            raise ScenarioError(f"{problem} Random inputs belong in [noise].", "kind")
        return resolve_parameter(read_graph(table, folder), folder)
    check_keys(table, [], ["file", "column", "columns", "value", "standard_error", "kind"])
    if "standard_error" in table:
        return _estimated(table, folder)
    if "value" in table:
        check_keys(table, ["value"])
        with located("value"):
            return resolve_parameter(table["value"], folder)
    return Parameter(_from_csv(table, folder))


def _from_csv(table: Mapping[str, Any], folder: Path) -> Array:
    if ("column" in table) == ("columns" in table):
        raise ScenarioError('needs `file` with one of `column` and `columns`, or else kind = "graph".')
    check_keys(table, ["file"], ["column", "columns"])
    names = [text_at(table, "column")] if "column" in table else table["columns"]
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise ScenarioError(f"must be a list of names in quotes, but is {reprlib.repr(names)}.", "columns")
    data = read_table(folder / text_at(table, "file"), names)
    values = np.column_stack([data.filled_numbers(name) for name in names])
    return values[:, 0] if "column" in table else values


def _estimated(table: Mapping[str, Any], folder: Path) -> Parameter:
    parameter = _from_table({key: entry for key, entry in table.items() if key != "standard_error"}, folder)
    with located("standard_error"):
        error = resolve_parameter(table["standard_error"], folder).value
        if not isinstance(error, np.ndarray) or not (np.isfinite(error) & (error >= 0)).all():
            raise ScenarioError("must be numbers, finite and not negative.")
        if isinstance(parameter.value, str):
            return replace(parameter, standard_error=error)
        if not isinstance(parameter.value, np.ndarray):
            raise ScenarioError("a graph cannot have a standard error. Remove it.")
        if error.shape not in ((), parameter.value.shape):
            raise ScenarioError(f"has shape {error.shape}. Give one number, or the shape {parameter.value.shape}.")
        return replace(parameter, standard_error=np.full(parameter.value.shape, error))


def _from_literal(value: Any) -> Array | str:
    if hasattr(value, "__array__"):
        value = np.asarray(value)
        if value.size > limits.ARRAY_ENTRIES:
            raise ScenarioError(f"has more than the limit of {limits.ARRAY_ENTRIES:,} entries.")
    if not (isinstance(value, np.ndarray) and value.dtype.kind in "iuf"):
        value = _checked(value, ())
        if _holds_formula(value):
            return _as_formula(value)
    try:
        array = np.array(value, dtype=float)
    except ValueError:
        raise ScenarioError(_ragged(value, ())) from None
    if array.size == 0:
        raise ScenarioError("is empty. Give at least one number.")
    if (missing := np.isnan(array)).any():
        raise ScenarioError(f"{_place(np.unravel_index(missing.argmax(), array.shape))} is NaN. Give a number.")
    return array


def _checked(value: Any, index: tuple[int, ...]) -> Any:
    """The value as nested lists of floats and formulas."""
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, list | tuple | range):
        if len(index) == limits.ARRAY_AXES:
            raise ScenarioError(f"has more than the limit of {limits.ARRAY_AXES} axes.")
        return [_checked(entry, (*index, position)) for position, entry in enumerate(value)]
    if isinstance(value, str):
        return value
    if isinstance(value, bool) or not isinstance(value, float | int | Real):
        hint = " Write 1 for true and 0 for false." if isinstance(value, bool) else ""
        raise ScenarioError(f"{_place(index)} must be a number or a formula, but is {reprlib.repr(value)}.{hint}")
    try:
        return float(value)
    except OverflowError:
        raise ScenarioError(f"{_place(index)} is too large. The largest number is about 1e308.") from None


def _holds_formula(value: Any) -> bool:
    return any(map(_holds_formula, value)) if isinstance(value, list) else isinstance(value, str)


def _as_formula(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_as_formula, value))}]"
    if isinstance(value, str) and "," in value and not set(value) & set("(["):
        raise ScenarioError(f"{reprlib.repr(value)} is not a number. Write it with a decimal point and no quotes.")
    return str(value)


def _ragged(rows: list[Any], index: tuple[int, ...]) -> str:
    """Names the first row whose shape differs from its first sibling's."""
    shapes = []
    for position, row in enumerate(rows):
        try:
            shapes.append(np.shape(row))
        except ValueError:
            return _ragged(row, (*index, position))
    odd = next(position for position, shape in enumerate(shapes) if shape != shapes[0])
    first, other = _place((*index, 0)), _place((*index, odd))
    return f"{other} has shape {shapes[odd]}, but {first} has shape {shapes[0]}. Make all rows equally long."


def _place(index: tuple[Any, ...]) -> str:
    return f"entry [{', '.join(map(str, index))}]" if index else "the value"
