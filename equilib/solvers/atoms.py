"""Kinks under discrete noise. The mean operator is then a staircase, and the equilibrium often sits on a step.

Formulas are followed along ever sharper ramps to the exact solution. A plugin's jumps are found by bisection.
"""

from dataclasses import replace

import numpy as np

from equilib.contracts import Array
from equilib.expression.nodes import Node
from equilib.linearise.field import Field
from equilib.linearise.jumps import largest_jump
from equilib.linearise.local import Local, linearise
from equilib.linearise.smoothing import windows
from equilib.model.inclusion import UNSMOOTHED
from equilib.sampling.sample import Sample
from equilib.solvers.fit import Atoms, Fit
from equilib.solvers.newton import Ending, Root, find_root

_NARROWEST = 1e-5  # of a ramp's first width; the rest of the way is extrapolated


def _information(sample: Sample) -> int:
    return min([sample.count, *(table.rows for table in sample.noise.tables if not table.exact)])


def atoms_at(root: Root, sample: Sample) -> dict[Node, Array]:
    """For each kink of a formula, where its steps are too tall to pass for a slope beside the statistical error."""
    model = root.field.model
    near = windows(model, root.field.sample, root.w)
    least = max(0.3 / _information(sample) ** 0.5, 1.5 / root.field.sample.count)
    return {kink.sharpness: (near[kink.sharpness].atom > least) & (not kink.is_condition) for kink in model.kinks}


def is_on_atoms(root: Root, sample: Sample) -> bool:
    field = root.field
    if field.secants is not None:
        return largest_jump(field, root.w, 2 * field.secants) > max(0.015, 1 / _information(sample) ** 0.5)
    return any(tall.any() for tall in atoms_at(root, sample).values())


def solve_on_atoms(start: Root, sample: Sample) -> Fit:
    assert start.local
    model, field = start.field.model, replace(start.field, sample=sample)
    for_value, for_slope = _narrowest(start, sample)

    def solve(offset: Array | None, narrowest: dict[Node, Array]) -> tuple[Array, Root]:
        shifted = replace(field, offset=offset)
        return _sharpened(shifted, start.w, narrowest) if field.secants is None else _bisected(shifted, start)

    def again(offset: Array) -> Array | None:
        w, root = solve(offset, for_value)
        return w if root.converged else None

    w, root = solve(None, for_value)
    if root.converged and any((for_slope[node] != least).any() for node, least in for_value.items()):
        _, root = solve(None, for_slope)
    moments = sample.moments(model.terms, root.field.values(root.w))
    return Fit("saa", root, sample, moments, root.w, atoms=Atoms(w, start.local, again))


def _narrowest(start: Root, sample: Sample) -> tuple[dict[Node, Array], dict[Node, Array]]:
    """How far to narrow each ramp, as a share of the pilot's width: for the solution, and for its Jacobian.

    A ramp over continuous noise must keep enough samples: few to leave no bias, and many to show their density.
    """
    near, tall = windows(start.field.model, start.field.sample, start.w), atoms_at(start, sample)
    unbiased, dense = min(2 / _information(sample) ** 0.5, 1), min((start.field.sample.count / sample.count) ** 0.2, 1)
    for_value, for_slope = {}, {}
    for node, window in near.items():
        in_play = start.field.sharpness[node] < UNSMOOTHED
        for_value[node] = np.where(tall[node] | ~in_play, _NARROWEST, unbiased)
        on_atom = np.where(window.is_continuous, 0.2 * dense, _NARROWEST)
        for_slope[node] = np.where(in_play, np.where(tall[node], on_atom, 0.5 * dense), _NARROWEST)
    return for_value, for_slope


def _sharpened(field: Field, w: Array, narrowest: dict[Node, Array]) -> tuple[Array, Root]:
    """The root for the narrowest ramps, and before it the solution extrapolated from there to steps."""
    end = min(least.min() for least in narrowest.values())

    def at(width: float) -> Field:
        sharpness = {node: first / np.maximum(width, narrowest[node]) for node, first in field.sharpness.items()}
        return replace(field, sharpness={node: np.minimum(sharp, UNSMOOTHED) for node, sharp in sharpness.items()})

    root, width, ratio, slope = find_root(at(1.0), w, tolerance=1e-6), 1.0, 0.5, np.zeros(len(w))
    while root.converged and width > end:
        assert root.local
        narrower = max(width * ratio, end)
        # While the same steps are in play, the solution is linear in the width.
        guess = field.model.nearest(root.w + slope * (narrower - width))
        found = find_root(at(narrower), guess, tolerance=1e-5 * narrower, most_steps=15 if ratio < 0.9 else 100)
        if not found.converged and ratio < 0.9:
            ratio = ratio**0.3
            continue
        missed, moved = (np.abs((found.w - point) / root.local.scale).max() for point in (guess, root.w))
        slope = (found.w - root.w) / (narrower - width)
        root, width = found, narrower
        ratio = max(ratio**2, 0.01) if missed <= 0.02 * moved else min(ratio**0.7, 0.5)
    return field.model.nearest(root.w - slope * width), root


def _bisected(field: Field, start: Root) -> tuple[Array, Root]:
    """Each unknown steps against its residual: further while the sign holds, and half as far when it flips."""
    assert start.local
    assert field.secants is not None
    model, local, w = field.model, start.local, start.w
    lengths, signs = np.maximum(field.secants, 1e-3 * local.scale), np.zeros(len(w))
    fine = 1e-11 * local.scale
    for _ in range(300):
        residual = w - model.proximal(w - local.steps * field(w), local.steps)
        agreement, signs = signs * np.sign(residual), np.sign(residual)
        lengths = lengths * np.where(agreement > 0, 1.2, np.where(agreement < 0, 0.5, 1.0))
        signs[agreement < 0] = 0
        lengths = np.maximum(lengths, fine / 2)
        if ((lengths <= fine) | (np.abs(residual) <= fine)).all():
            break
        w = model.nearest(w - np.sign(residual) * np.minimum(lengths, 10 * np.abs(residual) + fine))
    narrow = replace(field, secants=np.zeros(len(w)))
    final = linearise(narrow, w, scale=local.scale)
    # Where a jump cuts across coordinates, moving one at a time can stop short of the solution.
    found = ((lengths <= fine) | (np.abs(residual) <= fine)).all() and _jumps_are_aligned(final, local)
    return w, Root(w, narrow, Ending.CONVERGED if found else Ending.STALLED, final)


def _jumps_are_aligned(local: Local, smoothed: Local) -> bool:
    """Whether no two unknowns each make the other's operator jump."""
    if local.jacobian.matrix is None:
        return False
    coupling = np.abs(local.jacobian.matrix * local.steps[:, None])
    np.fill_diagonal(coupling, 0)
    stiff = local.steps < smoothed.steps / 100
    return not ((coupling * coupling.T)[np.ix_(stiff, stiff)] > 0.2).any()
