"""Lists a result's figures one number a row, under the names that tables and CSV files share."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice, product
from math import prod

import numpy as np

from equilib.contracts import Array, Shape
from equilib.result import Estimate, Result
from equilib.studies.findings import Comparison

# By table of estimates, the name of one of its rows in a CSV file.
QUANTITY_NAMES = {"strategies": "strategy", "payoffs": "payoff", "outputs": "output", "shadow_prices": "shadow_price"}


@dataclass(frozen=True)
class Figures:
    """The numbers that go by one name, such as a group's strategies."""

    name: str
    shape: Shape
    values: Array  # a row for each entry
    labels: list[str] | None = None  # along the first axis of `shape`

    def rows(self, most: int | None = None) -> Iterator[tuple[str, str, list[float]]]:
        """The name, label and values of each entry."""
        indices = islice(product(*map(range, self.shape)), most)
        for index, values in zip(indices, self.values[:most].tolist(), strict=True):
            name = f"{self.name}[{','.join(map(str, index))}]" if index else self.name
            yield name, self.labels[index[0] if index else 0] if self.labels else "", values

    def captions(self) -> list[str]:
        """A short name for each entry, for plots. A label that is only a number would not say what it names."""

        def caption(name: str, label: str) -> str:
            if label.isdigit() and len(self.shape) == 1:
                return f"{self.name} {label}"
            return f"{label} {name}" if label and len(self.shape) > 1 else label or name

        return [caption(name, label) for name, label, _ in self.rows()]


def by_coordinate(result: Result, values: Array) -> list[Figures]:
    """An array with a row for each coordinate, split by player."""
    return [
        Figures(
            name, layout.shape, layout.part(values).reshape(prod(layout.shape), prod(values.shape[1:])), layout.labels
        )
        for name, layout in result.players.items()
    ]


def estimates(findings: Result | Comparison) -> dict[str, list[Figures]]:
    """By quantity, everything that has an error bar. The columns are estimate, standard error, low and high."""
    return {
        QUANTITY_NAMES[table]: by_name(findings, table, {name: _columns(value) for name, value in named.items()})
        for table, named in findings.tables().items()
    }


def by_name(findings: Result | Comparison, table: str, values: Mapping[str, Array]) -> list[Figures]:
    """Columns of figures, along the last axis, for each name in one of the tables."""
    figures = []
    for name, columns in values.items():
        shape = columns.shape[:-1]
        # A single player's labels name its components, and not its payoff.
        has_labels = table == "strategies" or (table == "payoffs" and shape)
        labels = findings.players[name].labels if has_labels else None
        figures.append(Figures(name, shape, columns.reshape(-1, columns.shape[-1]), labels))
    return figures


def sensitivities(result: Result) -> tuple[list[str], dict[str, list[Figures]]]:
    """The entries of the parameters, and the derivatives of the strategies and outputs with a column for each."""
    shapes = {parameter: matrix.shape[1:] for parameter, matrix in result.sensitivities.items()}
    if not shapes:
        return [], {}
    entries = [
        name for p, shape in shapes.items() for name, _, _ in Figures(p, shape, np.empty((prod(shape), 0))).rows()
    ]

    def joined(derivatives: Mapping[str, Array], shape: Shape) -> Array:
        return np.concatenate([np.reshape(derivatives[parameter], (*shape, -1)) for parameter in shapes], axis=-1)

    by_parameter = result.output_sensitivities
    outputs = {
        name: joined({p: by_parameter[p][name] for p in shapes}, output.estimate.shape)
        for name, output in result.outputs.items()
        if all(name in by_parameter.get(p, {}) for p in shapes)
    }
    strategies = by_coordinate(result, joined(result.sensitivities, result.equilibrium.shape))
    return entries, {"strategy": strategies, "output": by_name(result, "outputs", outputs)}


def _columns(value: Estimate) -> Array:
    return np.stack([value.estimate, value.standard_error, *np.moveaxis(value.interval, -1, 0)], axis=-1)
