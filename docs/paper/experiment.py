"""Repeats four estimators on scenarios/two_balls.toml. Prints a table of their errors, and draws them."""

import argparse
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from matplotlib.figure import Figure

import equilib

SCENARIO = Path(__file__).parents[2] / "scenarios" / "two_balls.toml"
RIM = np.sqrt(3)  # the radius of the circle in which the two spheres meet
SOLUTION, BOUND = np.array([0, 0, RIM]), 3.0  # the bound is the least variance of sqrt(n) times the error in x[1]
METHODS = ["SFB, plain average", "SAA", "Dual averaging, equal weights", "Dual averaging, SFB's steps"]


def onto_lens(y):
    """The nearest point to each row is on the farther ball, unless that carries it past the rim."""
    center = np.where(y[:, :1] > 0, -1.0, 1.0) * [1, 0, 0]
    on_ball = center + (y - center) * np.minimum(1, 2 / np.linalg.norm(y - center, axis=1, keepdims=True))
    on_rim = y * [0, RIM, RIM] / np.linalg.norm(y[:, 1:], axis=1, keepdims=True)
    return np.where(on_ball[:, :1] * center[:, :1] > 0, on_rim, on_ball)


def dual_averaging(gradients):
    """Two averages of iterates, each iterate the projection of minus a weighted sum of all the gradients so far."""
    k = np.arange(1.0, len(gradients) + 1)[:, None]
    sums = [gradients.cumsum(axis=0) / np.sqrt(k), (k ** (-2 / 3) * gradients).cumsum(axis=0)]
    return [onto_lens(-total).mean(axis=0) for total in sums]


def estimates(seeds, samples):
    """By seed, method and coordinate."""
    game, found = equilib.load(SCENARIO), []
    for seed in seeds:
        options = {"samples": samples, "seed": seed, "starts": 1, "threads": 1}
        sfb = equilib.solve(game, batch=1, step=1, step_exponent=2 / 3, **options)
        saa = equilib.solve(game, method="saa", **options)
        gradients = np.random.default_rng(seed).standard_normal((samples, 3)) - [0, 0, 1]
        found.append([sfb.average, saa.equilibrium, *dual_averaging(gradients)])
    return np.reshape(found, (-1, len(METHODS), 3))


def table(errors):
    lines = ["| Method | x[0] | x[1] | x[2] | Sum over the bound |", "| --- | --- | --- | --- | --- |"]
    for name, squares in zip(METHODS, errors.swapaxes(0, 1) ** 2, strict=True):
        ratios = squares.sum(axis=1) / BOUND
        cells = " | ".join(f"{mean:.2f}" for mean in squares.mean(axis=0))
        lines.append(f"| {name} | {cells} | {ratios.mean():.2f} ± {ratios.std() / np.sqrt(len(ratios)):.2f} |")
    return "\n".join(lines)


def picture(errors):
    figure = Figure(figsize=(9, 5), layout="constrained")
    grid = np.linspace(-15, 15, 301)
    density = np.exp(-(grid**2) / (2 * BOUND)) / np.sqrt(2 * np.pi * BOUND)
    panels = figure.subplots(2, 2, sharex=True, sharey=True).ravel()
    for panel, name, along_rim in zip(panels, METHODS, errors[:, :, 1].T, strict=True):
        edges = np.arange(np.floor(along_rim.min()), along_rim.max() + 1)
        panel.hist(along_rim, edges, density=True, color="#7aa6c9", label=f"{len(errors)} runs")
        panel.plot(grid, density, color="black", label="the bound")
        panel.set(title=name, xlim=grid[[0, -1]])
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].legend(frameon=False, loc="upper left")
    figure.supxlabel(r"$\sqrt{n}$ times the error in x[1], along the rim")
    figure.supylabel("Density")
    return figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=600)
    parser.add_argument("--samples", type=int, default=100_000)
    parser.add_argument("--jobs", type=int, default=-1, help="processes; by default, one a core")
    parser.add_argument("--picture", type=Path, default="two_balls.png")
    args = parser.parse_args()
    shares = [range(args.runs)[first : first + 25] for first in range(0, args.runs, 25)]
    found = np.concatenate(Parallel(args.jobs)(delayed(estimates)(seeds, args.samples) for seeds in shares))
    scaled_errors = np.sqrt(args.samples) * (found - SOLUTION)
    print(table(scaled_errors))
    picture(scaled_errors).savefig(args.picture, dpi=100)
