"""The sparse part of a linear graph, as a matrix: a sketch, good enough to precondition it.

It leaves out whatever would fill the matrix, such as a total that every member reads, and whatever it cannot see
into: a plugin, or a mean over samples. Those parts tend to have low rank, which an iterative solver soon makes up.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from equilib.contracts import Array
from equilib.expression.nodes import Node, walk
from equilib.expression.primitives import implementation
from equilib.expression.tape import Values

Matrix = Any  # one of SciPy's, with a row for each entry of a node

_LONG_ROW = 64
_OPAQUE = ("mean", "call", "secant", "variable")


def sketch(roots: Sequence[Node], sources: Sequence[Node], known: Values) -> Matrix:
    """The roots' entries, one after another, as a map of the sources'. Nodes that hold no source are `known`."""
    ends = np.cumsum([0, *(source.entries for source in sources)])
    width = int(ends[-1])
    matrices: dict[Node, Matrix] = {
        source: sparse.eye_array(source.entries, width, k=start, format="csr")
        for source, start in zip(sources, ends.tolist(), strict=False)
    }
    for node in walk(roots, lambda node: node.op in _OPAQUE or node in known):
        if node.op not in _OPAQUE and node not in known and any(arg in matrices for arg in node.args):
            parts = [_product(_link(node, a, known), matrices[a]) for a in dict.fromkeys(node.args) if a in matrices]
            matrices[node] = sum(parts[1:], parts[0])
    return sparse.vstack([matrices.get(root, sparse.csr_array((root.entries, width))) for root in roots], format="csr")


def _product(link: Matrix, inner: Matrix) -> Matrix:
    """Without the long rows of `inner`, if copies of them would fill it."""
    lengths = np.diff(inner.indptr)
    if lengths[link.indices].sum() > link.nnz + inner.nnz + 8 * inner.shape[1]:
        link = link @ sparse.diags_array((lengths <= _LONG_ROW).astype(float))
    return link @ inner


def _link(node: Node, arg: Node, known: Values) -> Matrix:
    """The node as a map of one of its arguments."""
    rows, columns = (np.arange(one.entries).reshape(one.layout) for one in (node, arg))
    weights: Array | float = 1.0
    match node.op:
        case "sum":
            rows = np.expand_dims(rows, node.data)
        case "scatter":
            rows = rows.reshape(node.size, -1)[node.data.positions, np.arange(node.layout[-1])]
        case "linear":
            return sparse.kron(node.data, sparse.eye_array(arg.entries // arg.shape[0]), format="csr")
        case "cumsum":
            axis, backwards = node.data
            earlier, later = np.triu_indices(arg.shape[axis] if arg.shape[axis] <= 4 * _LONG_ROW else 0)
            rows, columns = (
                rows.take(places, axis) for places in ((earlier, later) if backwards else (later, earlier))
            )
        case _:  # each entry is a multiple of one entry of the argument
            weights, numbered = (_applied(node, {arg: value}, known) for value in (np.ones(arg.layout), columns))
            columns = np.nan_to_num(numbered / np.where(weights == 0, 1, weights)).round().astype(int)
    weights, rows, columns = (array.ravel() for array in np.broadcast_arrays(weights, rows, columns))
    link = sparse.csr_array((np.nan_to_num(weights, posinf=0, neginf=0), (rows, columns)), (node.entries, arg.entries))
    link.eliminate_zeros()
    return link


def _applied(node: Node, given: Mapping[Node, Any], known: Values) -> Array:
    """With zero for each other argument that holds a source."""

    def value(arg: Node) -> Array:
        if arg in given:
            return np.asarray(given[arg], float)[..., None, None]
        return arg.data if arg.constant else known.get(arg, np.zeros((*arg.layout, 1, 1)))

    return np.broadcast_to(implementation(node)(*map(value, node.args))[..., 0, 0], node.layout)
