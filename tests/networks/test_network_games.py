import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import equilib
from equilib.model import describe


def game(graph, count, neighbours="(G @ x)[i]"):
    player = equilib.Player(count=count, payoff=f"x[i] * (1 + 0.05 * {neighbours}) - x[i]**2 / 2")
    return equilib.Game(parameters={"G": graph}, players={"x": player})


def katz(graph):
    """networkx counts the walks that end at a node, and a player those that start there."""
    centrality = nx.katz_centrality(nx.reverse(graph.to_directed()), 0.05, normalized=False, tol=1e-13)
    return [centrality[node] for node in sorted(graph)]


def write_csv(graph, path):
    path.write_text("source,target\n" + "".join(f"{a},{b}\n" for a, b in graph.edges))


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("suffix", ["csv", "graphml", "gml", None])
def test_katz_bonacich_centrality(suffix, directed, tmp_path):
    source = graph = nx.relabel_nodes(nx.gnp_random_graph(12, 0.4, seed=1, directed=directed), "node {}".format)
    if suffix:
        {"csv": write_csv, "graphml": nx.write_graphml, "gml": nx.write_gml}[suffix](graph, tmp_path / f"g.{suffix}")
        source = {"kind": "graph", "file": str(tmp_path / f"g.{suffix}"), "directed": directed}
    result = equilib.solve(game(source, 12))
    np.testing.assert_allclose(result.equilibrium, katz(graph), rtol=1e-7)
    assert result.players["x"].labels == sorted(graph)


def test_a_network_too_large_for_dense_matrices():
    graph = nx.watts_strogatz_graph(2500, 4, 0.2, seed=1)
    result = equilib.solve(game(graph, 2500))
    assert (result.status, result.covariance) == ("ok", None)
    np.testing.assert_allclose(result.equilibrium, katz(graph), rtol=1e-6)


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.integers(0, 1000), st.sampled_from(["(G @ x)[i]", "sum(G[i] * x)", "(G @ tanh(x))[i]"]))
def test_influence_follows_the_edges(seed, neighbours):
    graph = nx.gnm_random_graph(10, 7, seed=seed, directed=True)
    found = describe(game(graph, 10, neighbours))
    assert found.affects == {f"x[{k}]": [f"x[{j}]" for j in sorted(graph.predecessors(k))] for k in graph}
    components = {frozenset(f"x[{k}]" for k in nodes) for nodes in nx.weakly_connected_components(graph)}
    assert set(map(frozenset, found.components)) == components


def test_a_shared_constraint_links_only_the_members_in_it():
    players = {"x": equilib.Player(count=3, loss="(x[i] - 1)**2")}
    found = describe(equilib.Game(players=players, constraints={"cap": "x[0] + x[2] <= 1"}))
    assert (found.components, found.affects) == ([["x[0]", "x[2]"], ["x[1]"]], {"x": ["x"]})
