"""Writes the synthetic files in data/. Nothing in them was measured. Run: python scenarios/make_data.py"""

from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
from scipy.signal import lfilter

SEED = 7


def day():
    """Hourly demand with a morning and an evening peak, and wind that is strongest at night."""
    hour = np.arange(24)

    def peak(at, width):
        return np.exp(-0.5 * ((hour - at) / width) ** 2)

    demand = 88 + 46 * peak(8.5, 1.8) + 34 * peak(13, 3) + 88 * peak(18.5, 2)
    wind = 0.42 + 0.13 * np.cos(2 * np.pi * (hour - 2) / 24)
    return pd.DataFrame({"hour": hour, "demand": demand.round(1), "wind": wind.round(3)})


def gas_days(rng, days=1500, persistence=0.7):
    """Cold spells last for days, and raise both the use of gas and its price."""
    cold, market = lfilter([np.sqrt(1 - persistence**2)], [1, -persistence], rng.standard_normal((2, days)))
    use = 100 + 14 * cold + 4 * rng.standard_normal(days)
    spot = 30 * np.exp(0.15 * cold + 0.12 * market)
    return pd.DataFrame({"day": np.arange(1, days + 1), "use": use.round(1), "spot": spot.round(2)})


def school(rng, pupils=16):
    """Friendships with a few popular pupils and many triangles, and one newcomer who has no friends yet."""
    names = [f"pupil {number:02}" for number in range(1, pupils + 1)]
    graph = nx.powerlaw_cluster_graph(pupils - 1, 2, 0.5, seed=SEED)
    edges = [(names[a], names[b], rng.choice([0.5, 1.0])) for a, b in graph.edges]
    return (
        pd.DataFrame({"name": names, "motivation": rng.uniform(2, 6, pupils).round(1)}),
        pd.DataFrame(edges, columns=["source", "target", "weight"]),
    )


def town_roads():
    """Suburbs 1 and 2 reach the centre 5 and the works 6 by an old bridge, 3 to 5, or a new one, 4 to 6."""
    links = [  # from, to, cars an hour, minutes when empty
        (1, 3, 2200, 5),
        (1, 4, 1200, 9),
        (2, 3, 1000, 8),
        (2, 4, 2000, 5),
        (3, 4, 800, 3),
        (3, 5, 1500, 4),
        (4, 6, 2600, 5),
        (5, 6, 900, 4),
        (6, 5, 1400, 3),
    ]
    return [
        f"<NUMBER OF LINKS> {len(links)}",
        "<FIRST THRU NODE> 3",
        "<END OF METADATA>",
        "~ Synthetic. Columns: init node, term node, capacity, length, free flow time, b, power",
        *(f"{tail} {head} {capacity} {minutes} {minutes} 0.15 4 ;" for tail, head, capacity, minutes in links),
    ]


def town_trips():
    trips = {1: (1900, 700), 2: (1100, 900)}  # cars an hour to the centre and to the works
    return [
        "<END OF METADATA>",
        "~ Synthetic.",
        *(f"Origin {origin}\n5 : {centre}; 6 : {works};" for origin, (centre, works) in trips.items()),
    ]


def write_all(folder):
    gas_rng, school_rng = np.random.default_rng(SEED).spawn(2)
    pupils, friends = school(school_rng)
    tables = {"day": day(), "gas": gas_days(gas_rng), "pupils": pupils, "friends": friends}
    for name, table in tables.items():
        table.to_csv(folder / f"synthetic_{name}.csv", index=False, lineterminator="\n")
    for name, lines in {"roads": town_roads(), "trips": town_trips()}.items():
        (folder / f"synthetic_{name}.tntp").write_text("\n".join(lines) + "\n", newline="\n")


if __name__ == "__main__":
    write_all(Path(__file__).parent / "data")
