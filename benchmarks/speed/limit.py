"""The limit: the time to draw standard normal noise on every core or on one, and do nothing with it."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from equilib_standard import Normal
from speed.measure import timed

CHUNK = 2**16
MOST_TIMED = 10**8


def _with_numpy(chunks: int) -> None:
    rng, buffer = np.random.Generator(np.random.SFC64()), np.empty(CHUNK)
    for _ in range(chunks):
        rng.standard_normal(out=buffer)


def _with_equilib(chunks: int) -> None:
    rng, law = np.random.Generator(np.random.SFC64()), Normal()
    for _ in range(chunks // 4):
        law.sample(rng, (4 * CHUNK,))


def drawing_seconds(sampler: str, numbers: int, threads: int) -> float:
    """For "NumPy" or "equilib". Above `MOST_TIMED` numbers, the time is scaled up from that many."""
    draw = {"NumPy": _with_numpy, "equilib": _with_equilib}[sampler]
    chunks = 4 * max(min(numbers, MOST_TIMED) // (4 * CHUNK * threads), 1)
    draw(4)
    with ThreadPoolExecutor(threads) as pool:
        taken, _ = timed(lambda: list(pool.map(draw, [chunks] * threads)), repeats=2)
    return taken * numbers / (chunks * CHUNK * threads)
