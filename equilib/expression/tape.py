"""Evaluates a graph with NumPy."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from equilib.contracts import Array
from equilib.expression.nodes import BATCH_AXES, Node, walk
from equilib.expression.primitives import implementation, product_sum

Values = Mapping[Node, Array]


def _fused_sum(node: Node) -> Callable[..., Array]:
    return partial(product_sum, axis=node.data - len(node.args[0].shape) - BATCH_AXES)


class Tape:
    """A graph in order of evaluation. Variables, noise, expectations and any node that is `given` are its inputs."""

    def __init__(self, roots: Sequence[Node], given: Callable[[Node], bool] = lambda _: False) -> None:
        def is_input(node: Node) -> bool:
            return not node.constant and (node.op in ("variable", "noise", "mean") or given(node))

        order = walk(roots, is_input)
        slot = {node: k for k, node in enumerate(order)}
        computed = [node for node in order if node.args and not is_input(node)]
        readers = Counter([*roots, *(arg for node in computed for arg in node.args)])
        # A product that only a sum reads is never formed: the two become one step.
        products = {node for node in computed if node.op == "multiply" and node.random and readers[node] == 1}
        fused = {node: node.args[0] for node in computed if node.op == "sum" and node.args[0] in products}
        self.work = sum(node.entries for node in computed)
        skipped = set(fused.values())
        self.computed = computed = [node for node in computed if node not in skipped]
        reads = {node: fused.get(node, node).args for node in computed}
        last_reader = {arg: node for node in computed for arg in reads[node] if arg not in roots}
        self.inputs = [node for node in order if is_input(node)]
        self.widest = max((node.entries for node in order if not node.constant), default=1)
        self._constants: list[Array] = [node.data if node.constant else None for node in order]  # type: ignore[misc]
        self._input_slots = [slot[node] for node in self.inputs]
        self._root_slots = [slot[root] for root in roots]
        # For each node: its slot, its function, the slots that it reads, and those that it is the last to read.
        self._steps = [
            (
                slot[node],
                _fused_sum(node) if node in fused else implementation(node),
                [slot[arg] for arg in reads[node]],
                [slot[arg] for arg in reads[node] if last_reader.get(arg) is node],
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
