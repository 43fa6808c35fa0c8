"""Lists a result's figures one number a row, under the names that tables and CSV files share."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice, product
from math import prod

import numpy as np

from equilib.contracts import Array, Shape
from equilib.result import Estimate, Result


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


def by_coordinate(result: Result, values: Array) -> list[Figures]:
    """An array with a row for each coordinate, split by player."""
    return [
        Figures(name, layout.shape, layout.part(values).reshape(prod(layout.shape), -1), layout.labels)
        for name, layout in result.players.items()
    ]


def estimates(result: Result) -> dict[str, list[Figures]]:
    """By quantity, everything that has an error bar. The columns are estimate, standard error, low and high."""
    return {
        "strategy": by_coordinate(
            result, _columns(Estimate(result.equilibrium, result.standard_error, result.interval))
        ),
        "payoff": by_member(result, {name: _columns(payoff) for name, payoff in result.payoffs.items()}),
        "output": by_name(result.outputs),
        "shadow_price": by_name(result.shadow_prices),
    }


def by_name(named: Mapping[str, Estimate]) -> list[Figures]:
    return [Figures(name, np.shape(value.estimate), _columns(value).reshape(-1, 4)) for name, value in named.items()]


def by_member(result: Result, values: Mapping[str, Array]) -> list[Figures]:
    """Columns of figures, along the last axis, for each single player or each member of a group."""
    figures = []
    for name, columns in values.items():
        shape, layout = columns.shape[:-1], result.players.get(name)
        labels = layout.labels if layout and shape else None  # a single player's labels name its components
        figures.append(Figures(name, shape, columns.reshape(-1, columns.shape[-1]), labels))
    return figures


def sensitivities(result: Result) -> dict[str, Array]:
    """The derivative of every coordinate, for each entry of each parameter."""
    return {
        name: np.array(values)
        for parameter, matrix in result.sensitivities.items()
        for name, _, values in Figures(parameter, matrix.shape[1:], matrix.reshape(len(matrix), -1).T).rows()
    }


def _columns(value: Estimate) -> Array:
    return np.stack([value.estimate, value.standard_error, *np.moveaxis(value.interval, -1, 0)], axis=-1)
