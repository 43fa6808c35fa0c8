"""A game's network, with each node coloured by its player's strategy."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import CenteredNorm

from equilib.formula.networks import Network
from equilib.game import Game
from equilib.model.scope import Scope
from equilib.report.charts.drawing import GREY, Chart, plain
from equilib.report.figures import Figures, estimates
from equilib.result import Result
from equilib.solving import checked_model
from equilib.studies.findings import Comparison

_MOST_NODES = 200
_MOST_LABELS = 30


def charts(findings: Result | Comparison, game: Game) -> Iterator[Chart]:
    groups, is_change = estimates(findings)["strategy"], isinstance(findings, Comparison)
    for name, value in Scope(checked_model(game).game).values.items():
        if not isinstance(value, Network):
            continue
        if group := next((group for group in groups if group.shape[:1] == value.shape[:1]), None):
            shown = "the change in " * is_change + "the total of " * (len(group.shape) > 1) + group.name
            caption = f"Colour shows {shown}, and size the number of links."
            title = f"The network {name}"
            if value.shape[0] > _MOST_NODES:
                title += f" (some of its {value.shape[0]:,} nodes)"
                caption += " These nodes are the nearest to the best connected one."
            yield Chart(title, caption, partial(_network, value.matrix, group, is_change))


def _network(matrix: Any, group: Figures, is_change: bool, axes: Axes) -> None:
    import networkx as nx
    from scipy.sparse.csgraph import breadth_first_order

    links = ((matrix != 0) + (matrix != 0).T).astype(float)
    degrees, nodes = links.sum(axis=1), np.arange(matrix.shape[0])
    if len(nodes) > _MOST_NODES:
        nodes = breadth_first_order(links, degrees.argmax(), return_predecessors=False)[:_MOST_NODES]
    graph = nx.from_scipy_sparse_array(links[nodes][:, nodes])
    layout = nx.kamada_kawai_layout(graph) if nx.is_connected(graph) else nx.spring_layout(graph, k=0.5, seed=0)
    places = np.array([layout[node] for node in graph])
    edges = [places[list(edge)] for edge in graph.edges]
    axes.add_collection(LineCollection(edges, colors=GREY, linewidths=0.6, alpha=0.35, rasterized=len(edges) > 2000))
    values = group.values[:, 0].reshape(group.shape[0], -1).sum(axis=1)[nodes]
    sizes = (0.4 + degrees[nodes] / max(degrees[nodes].max(), 1)) * min(4500 / len(nodes), 120)
    colours: dict[str, Any] = {"cmap": "PuOr", "norm": CenteredNorm()} if is_change else {"cmap": "viridis"}
    dots = axes.scatter(
        places[:, 0], places[:, 1], s=sizes, c=values, edgecolors=GREY, linewidths=0.4, zorder=2, **colours
    )
    axes.figure.colorbar(dots, label=plain(group.name), shrink=0.85)
    for node, place in zip(nodes, places, strict=True) if len(nodes) <= _MOST_LABELS else ():
        label = plain(group.labels[node] if group.labels else str(node), 14)
        axes.annotate(label, place, (0, 8), textcoords="offset points", ha="center", fontsize=7.5)
    axes.margins(0.08)
    axes.set_axis_off()
