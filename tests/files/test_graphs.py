import json

import networkx as nx
import numpy as np
import pytest

from equilib import Graph, ScenarioError
from equilib.files import read_graph

WRITERS = {
    ".graphml": nx.write_graphml,
    ".gml": nx.write_gml,
    ".gexf": nx.write_gexf,
    ".net": nx.write_pajek,
    ".edgelist": nx.write_edgelist,
    ".txt": nx.write_weighted_edgelist,
    ".json": lambda graph, path: path.write_text(json.dumps(nx.node_link_data(graph, edges="links"))),
    ".csv": lambda graph, path: nx.to_pandas_edgelist(graph).to_csv(path, index=False),
}


def from_csv(folder, rows, header="source,target", **fields):
    (folder / "edges.csv").write_text(f"{header}\n{rows}")
    return read_graph({"file": "edges.csv", "directed": False} | fields, folder)


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("suffix", WRITERS)
def test_each_format_gives_the_adjacency_matrix_of_networkx(tmp_path, suffix, directed):
    graph = nx.gnm_random_graph(12, 40, seed=1, directed=directed)
    graph.add_edge(3, 3)
    nx.set_edge_attributes(graph, {edge: 0.5 + k for k, edge in enumerate(graph.edges)}, "weight")
    WRITERS[suffix](graph, tmp_path / f"g{suffix}")
    read = read_graph({"file": f"g{suffix}", "directed": directed}, tmp_path)
    assert read.labels == [str(node) for node in range(12)]
    np.testing.assert_array_equal(read.matrix.toarray(), nx.to_numpy_array(graph))


def test_a_product_sums_over_the_edges_that_leave_a_node(tmp_path):
    graph = from_csv(tmp_path, "b,a\nb,c\n", directed=True)
    assert graph.labels == ["a", "b", "c"]
    assert (graph.matrix @ np.array([1, 10, 100])).tolist() == [0, 101, 0]


def test_nodes_fix_the_order_and_add_isolated_ones(tmp_path):
    (tmp_path / "nodes.csv").write_text("id\nc\nlone\na\n")
    graph = from_csv(tmp_path, "a,c\n", nodes={"file": "nodes.csv", "column": "id"})
    same = Graph.from_networkx(nx.Graph([("a", "c")]), ["c", "lone", "a"])
    assert graph.labels == same.labels == ["c", "lone", "a"]
    assert graph.matrix.toarray().tolist() == same.matrix.toarray().tolist() == [[0, 0, 1], [0, 0, 0], [1, 0, 0]]


def test_an_edge_listed_both_ways_counts_once(tmp_path):
    graph = from_csv(tmp_path, "1,2\n2,1\n")
    assert graph.matrix.toarray().tolist() == [[0, 1], [1, 0]]
    assert "counts once" in graph.messages[0]


def test_weights_under_another_name_are_pointed_out(tmp_path):
    assert "no column 'weight'" in from_csv(tmp_path, "1,2,7\n", "source,target,km").messages[0]
    assert from_csv(tmp_path, "1,2,7\n", "source,target,km", weight="km").matrix[0, 1] == 7


@pytest.mark.parametrize(
    ("rows", "fields", "message"),
    [
        ("1,2,1\n", {"directed": None}, "directed: must be given"),
        ("1,2,1\n", {"directd": True}, "Did you mean 'directed'"),
        ("1,2,1\n2,1,3\n", {}, "line 3.*line 2 gives this edge another weight"),
        ("1,2,1\n2,,1\n", {}, "line 3, column 'target': the cell is blank"),
        ("1,2,\n", {}, "line 2, column 'weight': the value is missing"),
        ("1,2,1\n2.0,3,1\n", {}, "one node"),
        ("1,2,1\n", {"nodes": [1, 3]}, "nodes: the graph has the node '2'"),
        ("1,2,1\n", {"nodes": [1, 2, 1]}, "listed more than once"),
        ("1,2,1\n", {"file": "edges.xlsx"}, "must end in"),
    ],
)
def test_bad_edge_lists(tmp_path, rows, fields, message):
    with pytest.raises(ScenarioError, match=message):
        from_csv(tmp_path, rows, "source,target,weight", **fields)


@pytest.mark.parametrize("suffix", [".graphml", ".gml", ".gexf", ".json"])
def test_a_damaged_graph_file(tmp_path, suffix):
    (tmp_path / f"g{suffix}").write_text("<graph [")
    with pytest.raises(ScenarioError, match="is not a valid"):
        read_graph({"file": f"g{suffix}"}, tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_an_edge_list_as_people_save_it(tmp_path, encoding):
    (tmp_path / "g.txt").write_text("# from, to\rZürich Bern 2\rBern Genève 3\r", encoding=encoding)
    graph = read_graph({"file": "g.txt", "directed": True}, tmp_path)
    assert graph.labels == ["Bern", "Genève", "Zürich"]
    assert graph.matrix.toarray().tolist() == [[0, 3, 0], [0, 0, 0], [2, 0, 0]]


@pytest.mark.parametrize("text", ["source target\n1 2\n", "FromNodeId\tToNodeId\n1\t2\n", "1, 2\n2, 3\n", "1,2\n"])
def test_a_header_or_a_comma_does_not_become_a_node(tmp_path, text):
    (tmp_path / "g.txt").write_text(text)
    with pytest.raises(ScenarioError, match=r"g\.txt' has a header or commas"):
        read_graph({"file": "g.txt", "directed": False}, tmp_path)
