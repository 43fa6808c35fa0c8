"""Synthetic networks as TNTP files, and equilibria by other means than the plugin's."""

from itertools import pairwise

import networkx as nx
import numpy as np

import equilib
from equilib_traffic import Traffic

# A link is (tail, head, capacity, free flow time, b, power). These take 10x, 50 + x, 50 + x, 10 + x and 10x.
BRAESS = [
    (1, 3, 1, 1e-8, 1e9, 1),
    (1, 4, 50, 50, 1, 1),
    (3, 2, 50, 50, 1, 1),
    (3, 4, 10, 10, 1, 1),
    (4, 2, 1, 1e-8, 1e9, 1),
]


def network_text(links, first_thru_node=1):
    rows = [
        f"\t{tail}\t{head}\t{capacity}\t1\t{time}\t{b}\t{power}\t0\t0\t1\t;"
        for tail, head, capacity, time, b, power in links
    ]
    return "\n".join(
        [
            f"<FIRST THRU NODE> {first_thru_node}",
            f"<NUMBER OF LINKS> {len(links)}",
            "<END OF METADATA>",
            "~ links",
            *rows,
        ]
    )


def trips_text(trips):
    rows = [f"Origin {origin}\n  {destination} : {demand};" for (origin, destination), demand in trips.items()]
    return "\n".join([f"<TOTAL OD FLOW> {sum(trips.values())}", "<END OF METADATA>", *rows])


def write(folder, links, trips, first_thru_node=1):
    (folder / "net.tntp").write_text(network_text(links, first_thru_node))
    (folder / "trips.tntp").write_text(trips_text(trips))
    return folder / "net.tntp", folder / "trips.tntp"


def game(folder, links, trips, capacity_cv=0.0, first_thru_node=1):
    return equilib.Game(game=Traffic(*write(folder, links, trips, first_thru_node), capacity_cv))


def random_network(seed, nodes=7, pairs=8, demand=100):
    """A two-way ring with chords. The powers differ, and a few links have a constant time or none."""
    rng = np.random.default_rng(seed)
    ring = list(pairwise([*range(1, nodes + 1), 1]))
    others = [(a, b) for a in range(1, nodes + 1) for b in range(1, nodes + 1) if a != b]
    ends = sorted({*ring, *(pair[::-1] for pair in ring), *(others[k] for k in rng.choice(len(others), nodes))})
    links = [
        (
            *pair,
            rng.uniform(30, 200),
            rng.uniform(1, 9) * (rng.random() > 0.04),
            0.15 * (rng.random() > 0.1),
            rng.choice([1, 2.5, 4]),
        )
        for pair in ends
    ]
    return links, {others[k]: rng.exponential(demand) for k in rng.choice(len(others), pairs)}


def link_times(links, flow, slowdown=1.0):
    _, _, capacity, time, b, power = np.array(links).T
    return time * (1 + b * slowdown * (flow / capacity) ** power)


def relative_gap(links, trips, flow, times):
    """The share of all travel time that shortest routes would save. Asserts that the flows carry the trips."""
    graph = nx.MultiDiGraph()
    graph.add_weighted_edges_from((tail, head, time) for (tail, head, *_), time in zip(links, times, strict=True))
    balance = dict.fromkeys(graph, 0.0)
    for (tail, head, *_), amount in [
        *zip(links, flow, strict=True),
        *((pair, -demand) for pair, demand in trips.items()),
    ]:
        balance[tail] += amount
        balance[head] -= amount
    assert flow.min() >= 0
    assert max(map(abs, balance.values())) < 1e-10 * flow.max()
    return 1 - sum(demand * nx.dijkstra_path_length(graph, *pair) for pair, demand in trips.items()) / (times @ flow)
