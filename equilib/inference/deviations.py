"""Searches for a move by which one player gains. A stationary point need not be anyone's best response."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from equilib.contracts import Array, Mask
from equilib.expression.nodes import walk
from equilib.inference.critical import student_critical
from equilib.linearise.field import Field
from equilib.linearise.local import Local
from equilib.model.inclusion import Block, Participant
from equilib.sampling.expectation import Expectation
from equilib.sampling.sample import Sample
from equilib.sampling.sums import sums_of
from equilib.solvers.newton import Root

_BUDGET = 3e6  # operations in one round of the search
_GROUPS = 8  # of samples, whose spread gives the standard error of a gain
_SIGNIFICANT = 3  # standard errors, for a gain to be real
_CHANCE = 0.02  # of so many, either way, for one member
_SHORT = 0.03  # of the reach
_FEWEST_CANDIDATES = 16
_CONSTRAINED_COST = 21  # of a candidate that must be made feasible, over that of one that need not
_FEASIBLE = 1e-13  # of the reach


@dataclass(frozen=True)
class Deviation:
    player: str
    gain: Array  # for each member; NaN where the loss is unknown
    is_real: Mask  # whether the gain is beyond rounding and sampling error
    w: Array  # the unknowns, with the member who gains most at its better strategy


def deviations(root: Root, rivals: Sequence[Array] = (), sample: Sample | None = None) -> list[Deviation]:
    """`rivals` are other roots, whose strategies are tried too. A gain must hold up on `sample`, if there is one."""
    assert root.local
    model = root.field.model
    return [
        _Search(root.field, root.local, root.w, player, block, part).run(rivals, sample, root.edge)
        for player, block, part in model.player_parts
        if player.minimises
    ]


class _Search:
    """Candidates have shape `(candidates, members, size)`, and gains `(candidates, members)`."""

    def __init__(self, field: Field, local: Local, w: Array, player: Participant, block: Block, part: slice) -> None:
        self.field, self.local, self.w, self.player, self.block, self.part = field, local, w, player, block, part
        self.x = block.rows(w[part])
        self.rng = np.random.default_rng(0)
        size = np.maximum(np.abs(self.x), np.abs(player.region.inside))
        self.is_bounded = np.isfinite(block.width)
        self.reach = np.where(self.is_bounded, block.width, np.where(size > 0, size, 1.0))
        self.screen = field.sample if player.loss_is_separable else field.sample.subsample(500)
        self._loss_size = np.zeros(len(self.x))  # at `x`, as last evaluated; it bounds the rounding of a gain

    def run(self, rivals: Sequence[Array], sample: Sample | None, edge: Array | None) -> Deviation:
        if self.player.degree <= 1 or (self.player.degree == 2 and self._is_convex_here()):
            # On a convex problem, a stationary point is a best response.
            return Deviation(self.block.name, np.zeros(len(self.x)), np.zeros(len(self.x), bool), self.w)
        if self.player.expected_loss is None:
            return self._by_curvature()
        loss = self.player.expected_loss
        count = self._affordable(loss)
        others = [self.block.rows(w[self.part])[None] for w in rivals]
        candidates, gains = self._tried(np.concatenate([self._scattered(count), *self._downhill(), *others]))
        typical_change = np.median(np.abs(np.nan_to_num(gains, neginf=0)), axis=0)
        tolerance = 1e-9 * typical_change + 2e-14 * self._loss_size
        if edge is not None:  # on an infinite slope, even the last step to the bound gains
            tolerance += 2 * self._gains(self.block.rows(edge[self.part])[None], self.screen)[0].clip(0)
        best = _picked(candidates, gains)
        # A second valley may be barely deeper, so close in on the far move that loses least for its length.
        for radius in (0.2, 0.04, 0.008)[: 3 if count > _FEWEST_CANDIDATES else 1]:
            distance = np.abs((candidates - self.x) / self.reach).max(axis=-1)
            far = _picked(candidates, np.where(distance > _SHORT, gains / distance**2, -np.inf))
            spread = radius * np.abs((far - self.x) / self.reach).max(axis=-1, keepdims=True) * self.reach
            nearby = far + spread * self.rng.uniform(-1, 1, (count // 4, *self.x.shape))
            candidates, gains = self._tried(np.concatenate([far[None], best[None], nearby]))
            best = _picked(candidates, gains)
        gain = gains.max(axis=0)
        is_real = gain > tolerance
        if sample and loss.terms and is_real.any():
            gain, is_real = self._confirmed(best, sample, tolerance)
        moved, member = self.w.copy(), np.argmax(np.where(is_real, gain, -np.inf))
        self.block.rows(moved[self.part])[member] = best[member]
        return Deviation(self.block.name, np.where(is_real, gain, 0.0), is_real, moved)

    def _affordable(self, loss: Expectation) -> int:
        """How many candidates to try."""
        moving = tuple(term for term in loss.terms if term.variables)
        work = loss.tape.work + (sums_of(moving).tape.work * self.screen.count if moving else 0)
        work *= _CONSTRAINED_COST if self.player.constraints else 1
        is_cheap = len(self.player.region.sets) <= 1 and self.block.proximal.separable
        most = 1024 if is_cheap and not any(node.op == "call" for node in walk(loss.roots)) else 96
        return int(np.clip(_BUDGET / work, _FEWEST_CANDIDATES, most))

    def _is_convex_here(self) -> bool:
        """For a quadratic loss. Without a matrix, a strategy of one number shows it in a second difference."""
        if self.local.jacobian.matrix is not None:
            return not self.local.concavity(self.block, self.part).any()
        if self.x.shape[1] > 1 or self.player.expected_loss is None:
            return False
        up, down = self._gains(np.stack([self.x + self.reach, self.x - self.reach]), self.screen)
        return bool((np.isfinite(up + down) & (up + down <= 0)).all())

    def _scattered(self, count: int) -> Array:
        """Half at even distances and half at every scale; half along one coordinate and half along all."""
        directions = self.rng.standard_normal((count, *self.x.shape))
        one = self.rng.integers(self.x.shape[1], size=(count, len(self.x), 1)) == np.arange(self.x.shape[1])
        directions = np.where(self.rng.random((count, 1, 1)) < 0.5, directions * one, directions)
        directions /= np.abs(directions).max(axis=-1, keepdims=True)
        directions[1::2] = -directions[: count // 2 * 2 : 2]
        even, wide = np.linspace(0, 1, (count + 3) // 4 + 1)[1:], np.linspace(0, 1, (count + 3) // 4)
        bounded, unbounded = (
            np.repeat(np.r_[stretch * even, 1e-3 * span**wide], 2)[:count, None, None]
            for stretch, span in ((1, 3e3), (4, 1e7))
        )
        return np.asarray(self.x + np.where(self.is_bounded, bounded, unbounded) * self.reach * directions)

    def _downhill(self) -> list[Array]:
        """Moves along each member's direction of least curvature, which random moves miss in many dimensions."""
        local, (members, size) = self.local, self.x.shape
        if local.jacobian.matrix is None or not 1 < size <= 300:
            return []
        basis = np.zeros((len(self.w), size))
        basis[self.part] = np.tile(np.eye(size), (members, 1))
        free = local.system.project(basis)[self.part].reshape(members, size, size)
        on_tangent = np.eye(size) - free + free @ local.own_curvature(self.block, self.part) @ free
        least_curved = np.linalg.eigh(np.nan_to_num(on_tangent))[1][..., 0]
        direction = least_curved * self.block.rows(local.steps[self.part]) ** 0.5
        direction /= np.abs(direction / self.reach).max(axis=-1, keepdims=True)
        return [self.x + np.array([1, -1, 0.2, -0.2, 0.02, -0.02])[:, None, None] * direction]

    def _evaluated(self, expectation: Expectation, candidates: Array, sample: Sample) -> Array:
        """Shape `(candidates, entries of one member, members)`."""
        y, values, results = self.player.chooser.y, self.field.values(self.w), []
        stride = max(2**20 // expectation.tape.widest, 1)
        for start in range(0, len(candidates), stride):
            some = candidates[start : start + stride]
            flat = expectation(values | {y: some.T.reshape(*y.layout, len(some), 1)}, sample)
            results.append(np.broadcast_to(flat, (len(flat), len(some))).T.reshape(len(some), -1, len(self.x)))
        return np.concatenate(results)

    def _gains(self, candidates: Array, sample: Sample) -> Array:
        assert self.player.expected_loss
        losses = self._evaluated(self.player.expected_loss, np.concatenate([self.x[None], candidates]), sample)[:, 0]
        self._loss_size = np.abs(losses[0])
        return np.asarray(np.nan_to_num(losses[0] - losses[1:], nan=-np.inf, neginf=-np.inf))

    def _tried(self, candidates: Array) -> tuple[Array, Array]:
        """The candidates made feasible, and their gains."""
        region = self.player.region
        candidates = region.project(candidates, 30)
        feasible = np.ones(candidates.shape[:2], bool)
        if violation := self.player.violation:
            for _ in range(25):  # Polyak's steps, which are Newton's where one constraint is broken
                measured = self._evaluated(violation, candidates, self.field.sample)
                squares, slope = measured[:, 0, :, None], measured[:, 1:].mT
                step = np.nan_to_num(2 * squares * slope / np.sum(slope**2, axis=-1, keepdims=True))
                is_stuck = (squares[..., 0] != 0) & ~step.any(axis=-1)  # broken, with no slope to lead back
                feasible = (np.abs(step) <= _FEASIBLE * self.reach).all(axis=-1) & ~is_stuck
                if feasible.all():
                    break
                candidates = region.project(candidates - step, 3)
        if len(region.sets) > 1:
            feasible &= region.gap(candidates) <= _FEASIBLE * self.reach.max(axis=-1)
        # A move within the tolerance of the constraints, or of the solver, is no move.
        feasible &= np.abs((candidates - self.x) / self.reach).max(axis=-1) > (1e-5 if violation else 1e-8)
        return candidates, np.where(feasible, self._gains(candidates, self.screen), -np.inf)

    def _confirmed(self, best: Array, sample: Sample, tolerance: Array) -> tuple[Array, Mask]:
        """On a few samples, and only if the gain survives that, on all of them."""
        groups = [sample.part(*sample.spans[k::_GROUPS]) for k in range(min(_GROUPS, len(sample.spans)))]
        # A short move only shows the estimate's own error, which is large by chance for a few of many members.
        is_short = np.abs((best - self.x) / self.reach).max(axis=-1) < _SHORT
        significant = student_critical(np.full(len(best), _GROUPS - 1.0), 1 - _CHANCE / len(best))
        significant = np.where(is_short, significant, _SIGNIFICANT)
        few = [group.subsample(1000) for group in groups]
        for parts in (groups,) if self.player.loss_is_separable else (few, groups):
            gains = np.array([self._gains(best[None], part)[0] for part in parts])
            gain = np.average(gains, axis=0, weights=[part.count for part in parts])
            chance = significant * np.nan_to_num(gains.std(axis=0, ddof=1)) / len(parts) ** 0.5
            is_real = (gain > 0) & ~(gain <= chance + tolerance)
            if not is_real.any():
                break
        return gain, is_real

    def _by_curvature(self) -> Deviation:
        """Without the loss, a free coordinate along which the gradient falls still proves a maximum."""
        local, is_alone = self.local, len(self.local.model.blocks) == len(self.local.model.players)
        free = np.abs(local.system.project(np.ones(len(self.w))) - 1) < 1e-9
        falls = free & (local.diagonal * local.steps < -1e-6) & (is_alone and local.jacobian.matrix is not None)
        is_real = np.asarray(self.block.rows(falls[self.part]).any(axis=1))
        return Deviation(self.block.name, np.full(len(self.x), np.nan), is_real, self.w)


def _picked(candidates: Array, scores: Array) -> Array:
    return np.asarray(candidates[scores.argmax(axis=0), np.arange(candidates.shape[1])])
