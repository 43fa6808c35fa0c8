"""Subscripts. NumPy does the indexing itself, on an array of positions, so its rules hold exactly."""

from typing import Any

import numpy as np

from equilib.errors import ScenarioError
from equilib.expression import ops
from equilib.expression.nodes import Node, check_size, constant, value_of

Bounds = tuple[Node | None, Node | None, Node | None]
Subscript = Node | Bounds | None


def whole_numbers(node: Node, what: str) -> Any:
    if not node.constant:
        raise ScenarioError(f"{what} cannot depend on a strategy or on noise. Use numbers, parameters and i.")
    value = value_of(node)
    if not ((value == np.round(value)) & (np.abs(value) < 2**53)).all():
        raise ScenarioError(f"{what} must be a whole number.")
    return value.astype(np.intp)


def subscript(a: Node, parts: list[Subscript], member: Node | None) -> Node:
    if sum(part is not None for part in parts) > len(a.shape):
        raise ScenarioError(f"too many indices for shape {a.shape}." + " A number takes none." * (not a.shape))
    if member is not None and parts[:1] == [member] and a.shape[0] == member.members:
        return subscript(ops.row(a), parts[1:], member) if parts[1:] else ops.row(a)
    nodes = [node for part in parts for node in (part if isinstance(part, tuple) else [part]) if node]
    count = max((node.members for node in nodes), default=0)
    try:
        places = _per_member(a, parts, count) if count else ops.positions(a)[_key(parts, None)]
    except (IndexError, ValueError) as error:
        if isinstance(error, ScenarioError):
            raise
        raise ScenarioError(f"{error}. Indices start at 0, and the shape here is {a.shape}.") from None
    if not places.size:
        raise ScenarioError("the slice is empty.")
    return ops.gather(a, places, per_member=bool(count))


def _per_member(a: Node, parts: list[Subscript], count: int) -> Any:
    everything = ops.positions(a)
    if len(parts) == 1 and isinstance(parts[0], Node):
        check_size(parts[0].shape + a.shape[1:], count)
        return np.moveaxis(everything[whole_numbers(parts[0], "an index")], 0, -1)
    check_size(everything[_key(parts, 0)].shape, count)
    each = [everything[_key(parts, member)] for member in range(count)]
    if len({places.shape for places in each}) > 1:
        raise ScenarioError("the slice's length depends on i. For a running total write cumsum(x)[i].")
    return np.stack(each, axis=-1)


def _key(parts: list[Subscript], member: int | None) -> tuple[Any, ...]:
    def integers(node: Node | None) -> Any:
        if node is None:
            return None
        return whole_numbers(constant(value_of(node)[member]) if node.members and node.constant else node, "an index")

    key = []
    for part in parts:
        if isinstance(part, tuple) and any(bound and bound.shape for bound in part):
            raise ScenarioError("the ends of a slice must be single numbers.")
        key.append(slice(*map(integers, part)) if isinstance(part, tuple) else integers(part))
    return tuple(key)
