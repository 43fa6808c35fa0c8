"""Networks, as sparse adjacency matrices. CSV edge lists are read here; other formats by networkx."""

import io
import json
import re
import reprlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal, InvalidOperation
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from equilib.contracts import Array
from equilib.errors import ScenarioError, located, unknown
from equilib.files.disk import read_bytes, read_text
from equilib.files.keys import check_keys, text_at
from equilib.files.tables import read_table, read_text_column

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_TABLE_SUFFIXES = (".csv", ".tsv")
# By suffix, networkx's reader. Those of the first group read files that do not say whether they are directed.
_LIST_READERS = {
    ".edgelist": "read_edgelist",
    ".edges": "read_edgelist",
    ".txt": "read_edgelist",
    ".adjlist": "read_adjlist",
}
_READERS = {
    ".graphml": "read_graphml",
    ".gml": "read_gml",
    ".gexf": "read_gexf",
    ".net": "read_pajek",
    ".g6": "read_graph6",
    ".s6": "read_sparse6",
    ".json": "node_link_graph",
}
_XML_SUFFIXES = (".graphml", ".gexf")  # these declare their own encoding
# A header, or a delimiter after the first id. networkx would take either for nodes.
_TABLE_ROW = re.compile(rb"^[ \t]*((source|from)\S*[ \t]+(target|to)|[^\s#,;]+ ?[,;])", re.IGNORECASE | re.MULTILINE)


@dataclass(frozen=True)
class Graph:
    """`matrix[i, j]` is the weight of the edge from `labels[i]` to `labels[j]`. An undirected edge goes both ways."""

    matrix: "csr_array[np.float64]"
    labels: list[str]
    messages: list[str] = field(default_factory=list)

    @classmethod
    def from_networkx(cls, graph: Any, nodes: Sequence[str] | None = None, weight: str = "weight") -> "Graph":
        """Nodes are in the order of `nodes`, or else sorted. An edge with no weight has weight 1."""
        import networkx as nx

        by_label = {str(node): node for node in graph}
        if len(by_label) < len(graph):
            raise ScenarioError("two nodes have ids that read the same, such as 1 and '1'. Rename one.")
        labels = _ordered(by_label, nodes)
        if isolated := [label for label in labels if label not in by_label]:
            graph = graph.copy()
            graph.add_nodes_from(isolated)
        order = [by_label.get(label, label) for label in labels]
        try:
            matrix = nx.to_scipy_sparse_array(graph, order, dtype=float, weight=weight, format="csr")
        except (TypeError, ValueError) as error:
            raise ScenarioError(f"each edge's '{weight}' must be a number: {error}.") from None
        if not np.isfinite(matrix.data).all():
            raise ScenarioError(f"each edge's '{weight}' must be a finite number.")
        return cls(matrix, labels)


def read_graph(spec: Mapping[str, Any], folder: Path = Path()) -> Graph:
    """The graph of a table with `file`, `directed`, and optionally `nodes` and the name of the `weight`."""
    check_keys(spec, ["file"], ["kind", "directed", "nodes", "weight"])
    path = folder / text_at(spec, "file")
    suffix = path.suffix.lower()
    if suffix not in (suffixes := [*_TABLE_SUFFIXES, *_LIST_READERS, *_READERS]):
        raise ScenarioError(f"a graph file's name must end in one of {', '.join(suffixes)}.", "file")
    directed = spec.get("directed")
    if not isinstance(directed, bool) and (directed is not None or suffix not in _READERS):
        raise ScenarioError("must be given as true, or as false if each edge goes both ways.", "directed")
    with located("nodes"):
        nodes = _read_nodes(spec["nodes"], folder) if "nodes" in spec else None
    weight = text_at(spec, "weight") if "weight" in spec else None
    if suffix in _TABLE_SUFFIXES:
        return _read_edge_table(path, bool(directed), nodes, weight)
    graph = _read_with_networkx(path, directed)
    attributes = {name for _, _, data in graph.edges(data=True) for name in data}
    if weight and weight not in attributes:
        raise ScenarioError(unknown("edge attribute", weight, attributes), "weight")
    return Graph.from_networkx(graph, nodes, weight or "weight")


def _read_nodes(spec: Any, folder: Path) -> list[str]:
    if isinstance(spec, Mapping):
        check_keys(spec, ["file", "column"])
        nodes = read_text_column(folder / text_at(spec, "file"), text_at(spec, "column"))
    elif isinstance(spec, list | tuple):
        nodes = [str(node) for node in spec]
    else:
        raise ScenarioError(f"must be {{ file, column }} or a list of ids, but is {reprlib.repr(spec)}.")
    if repeated := [node for node, times in Counter(nodes).items() if times > 1]:
        raise ScenarioError(f"the node '{repeated[0]}' is listed more than once. Keep one.")
    return nodes


def _ordered(ids: Iterable[str], nodes: Sequence[str] | None) -> list[str]:
    """The nodes' ids, in the order of the matrix's rows."""
    distinct = set(ids)
    if nodes is not None and (missing := distinct.difference(nodes)):
        raise ScenarioError(f"the graph has the node '{min(missing)}', which is not in this list. Add it.", "nodes")
    if not (nodes or distinct):
        raise ScenarioError("the graph has no nodes.")
    if nodes is not None:
        return list(nodes)
    with suppress(InvalidOperation):
        numbers = {label: Decimal(label) for label in distinct}
        labels = sorted(numbers, key=numbers.__getitem__)
        for label, following in pairwise(labels):
            if numbers[label] == numbers[following]:
                raise ScenarioError(f"are '{label}' and '{following}' one node? Spell them alike, or give `nodes`.")
        return labels
    return sorted(distinct)


def _read_edge_table(path: Path, directed: bool, nodes: Sequence[str] | None, weight: str | None) -> Graph:
    table = read_table(path, ["source", "target", *([weight] if weight else [])], [] if weight else ["weight"])
    weight = weight or "weight"
    ids, ends = table.ids("source", "target")
    labels = _ordered(ids, nodes)
    index = {label: position for position, label in enumerate(labels)}
    edges = np.array([index[label] for label in ids], dtype=np.int64)[ends]
    weights = table.filled_numbers(weight) if weight in table.cells else np.ones(edges.shape[1])
    if not directed:
        edges = np.stack([edges.min(axis=0), edges.max(axis=0)])

    # Undirected edges are often listed once each way. Adding the two would double every weight.
    _, kept, group = np.unique(edges[0] * len(labels) + edges[1], return_index=True, return_inverse=True)
    if (differs := weights != weights[kept[group]]).any():
        row = int(differs.argmax())
        remedy = "Keep one." if directed else "Keep one, or set directed = true."
        raise table.fault(
            row, weight, f"line {table.line(int(kept[group[row]]))} gives this edge another weight. {remedy}"
        )
    messages = []
    if repeats := len(weights) - len(kept):
        messages.append(f"'{path.name}' repeats an edge in {repeats:,} of its rows. Each edge counts once.")
    if weight not in table.cells and sum(bool(name.strip()) for name in table.header.names) > 2:
        messages.append(
            f"'{path.name}' has no column 'weight', so each edge has weight 1. Set `weight` to use another."
        )
    return Graph(_adjacency(edges[:, kept], weights[kept], len(labels), directed), labels, messages)


def _adjacency(edges: Any, weights: Array, size: int, directed: bool) -> "csr_array[np.float64]":
    from scipy.sparse import csr_array

    if not directed:
        not_loop = edges[0] != edges[1]
        edges, weights = np.hstack([edges, edges[::-1, not_loop]]), np.hstack([weights, weights[not_loop]])
    return csr_array((weights, (edges[0], edges[1])), shape=(size, size))


def _read_with_networkx(path: Path, directed: bool | None) -> Any:
    import networkx as nx

    suffix = path.suffix.lower()
    content = read_bytes(path) if suffix in _XML_SUFFIXES else read_text(path).encode()
    reader = getattr(nx, (_LIST_READERS | _READERS)[suffix])
    keywords: dict[str, Any] = {}
    if suffix in _LIST_READERS:
        if _TABLE_ROW.search(content):
            remedy = "Leave only ids and weights, with spaces between, or save it as .csv with the header source,target"
            raise ScenarioError(f"'{path}' has a header or commas. {remedy}.", "file")
        keywords["create_using"] = nx.DiGraph if directed else nx.Graph
    if reader is nx.read_edgelist and b"{" not in content:  # a third column is a weight, or else a table of attributes
        keywords["data"] = [("weight", float)]
    if suffix == ".gml" and b"label" not in content:
        keywords["label"] = "id"
    try:
        if suffix == ".json":
            data = json.loads(content)
            graph = reader(data, edges="links" if "links" in data else "edges")
        else:
            graph = reader(io.BytesIO(content), **keywords)
    except Exception as error:  # networkx lets through whatever its parsers raise
        raise ScenarioError(f"'{path}' is not a valid {suffix} file: {error}", "file") from None
    return graph.to_undirected() if directed is False and graph.is_directed() else graph
