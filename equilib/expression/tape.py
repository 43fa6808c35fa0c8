"""Evaluates a graph with NumPy."""

from collections.abc import Callable, Mapping, Sequence

from equilib.contracts import Array
from equilib.expression.nodes import Node, walk
from equilib.expression.primitives import implementation

Values = Mapping[Node, Array]


class Tape:
    """A graph in order of evaluation. Variables, noise, expectations and any node that is `given` are its inputs."""

    def __init__(self, roots: Sequence[Node], given: Callable[[Node], bool] = lambda _: False) -> None:
        def is_input(node: Node) -> bool:
            return not node.constant and (node.op in ("variable", "noise", "mean") or given(node))

        order = walk(roots, is_input)
        slot = {node: k for k, node in enumerate(order)}
        computed = [node for node in order if node.args and not is_input(node)]
        last_reader = {arg: node for node in computed for arg in node.args if arg not in roots}
        self.inputs = [node for node in order if is_input(node)]
        self.widest = max((node.entries for node in order if not node.constant), default=1)
        self.work = sum(node.entries for node in computed)
        self._constants: list[Array] = [node.data if node.constant else None for node in order]  # type: ignore[misc]
        self._input_slots = [slot[node] for node in self.inputs]
        self._root_slots = [slot[root] for root in roots]
        self._steps = [
            (
                slot[node],
                implementation(node),
                [slot[arg] for arg in node.args],
                [slot[arg] for arg in node.args if last_reader.get(arg) is node],
            )
            for node in computed
        ]

    def __call__(self, values: Values) -> list[Array]:
        slots = self._constants.copy()
        for slot, node in zip(self._input_slots, self.inputs, strict=True):
            slots[slot] = values[node]
        for slot, function, args, spent in self._steps:
            slots[slot] = function(*[slots[arg] for arg in args])
            for arg in spent:
                slots[arg] = slots[slot]  # frees the array, so that its memory is reused while still in cache
        return [slots[slot] for slot in self._root_slots]
