"""How often the 95% intervals hold the truth on each gallery scenario that has noise, as a Markdown table.

python benchmarks/gallery_coverage.py [--runs 1000] [--samples 20000] [NAME ...]
"""

import argparse
import time
from pathlib import Path

import equilib
from equilib.solving import checked_model

SCENARIOS = Path(__file__).parents[1] / "scenarios"
COLUMNS = ["Scenario", "Status", "Coordinates that vary", "Mean coverage", "Least", "Failed runs", "Seconds"]


def row(name, game, runs, samples):
    started = time.perf_counter()
    study = equilib.study(game, runs=runs, samples=samples)
    seconds = time.perf_counter() - started
    # A coordinate that constraints hold still is covered in every run, which would flatter the mean.
    errors = study.reference.standard_error
    coverage = study.coverage[errors > 1e-6 * errors.max()]
    shares = [f"{coverage.mean():.1%}", f"{coverage.min():.1%}"] if coverage.size else ["n/a", "n/a"]
    return [
        name,
        study.status,
        f"{coverage.size} of {errors.size}",
        *shares,
        sum(study.failures.values()),
        round(seconds),
    ]


def show(cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=sorted(path.stem for path in SCENARIOS.glob("*.toml")))
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--samples", type=int, default=20_000, help="in each run")
    arguments = parser.parse_args()
    print(f"{arguments.runs:,} runs of {arguments.samples:,} samples each.\n")
    show(COLUMNS)
    show(["---"] * len(COLUMNS))
    for name in arguments.names:
        game = equilib.load(SCENARIOS / f"{name}.toml")
        if checked_model(game).terms:
            show(row(name, game, arguments.runs, arguments.samples))


if __name__ == "__main__":
    main()
