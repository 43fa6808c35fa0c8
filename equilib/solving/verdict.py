"""Judges an estimate: its status, and the cause of any but "ok" in plain words."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from equilib.contracts import Array
from equilib.inference.deviations import Deviation, deviations
from equilib.inference.intervals import Uncertainty, uncertainty
from equilib.inference.isolation import flat_direction
from equilib.model import Model
from equilib.options import Options
from equilib.result import Status
from equilib.solvers.fit import Fit
from equilib.solvers.newton import Ending, Root

_LIMITLESS = 1e9  # times its start
_FEW_ROWS = 500


@dataclass(frozen=True)
class Verdict:
    status: Status
    messages: list[str]
    uncertainty: Uncertainty | None = None
    deviations: list[Deviation] = field(default_factory=list)
    saa_may_help: bool = False


def judge(fit: Fit, options: Options, rivals: Sequence[Array] = ()) -> Verdict:
    model = fit.root.field.model
    if fit.interrupted:
        message = f"Interrupted after {fit.sample.count:,} samples. This is the estimate so far, without its checks."
        return Verdict("not_converged", [message])
    if not fit.root.converged:
        return Verdict("not_converged", [_why_not_converged(fit.root)], saa_may_help=True)
    found = deviations(replace(fit.root, w=fit.w), rivals, fit.sample)
    if gainers := [deviation for deviation in found if deviation.is_real.any()]:
        messages = [_who_gains(model, gainer) for gainer in gainers[:5]]
        return Verdict("not_equilibrium", messages, deviations=found, saa_may_help=_may_be_inexact(fit, gainers))
    if (direction := flat_direction(fit.root)) is not None:
        return Verdict("not_isolated", [_what_slides(model, direction)], deviations=found)
    errors = uncertainty(fit, options.level)
    if errors.is_flat:
        message = (
            "The samples cannot tell this equilibrium from a continuum of them: only sampling error holds it against "
            "a constraint. Add a cost that breaks the tie, or draw more samples if there is a small one."
        )
        return Verdict("not_isolated", [message], deviations=found)
    if errors.needs_saa:
        advice = "Use --method saa." if fit.method == "sfb" else "Try another start, or more samples."
        message = f"The estimate was still moving by more than its error at the last step. {advice}"
        return Verdict("not_converged", [message], deviations=found, saa_may_help=True)
    # Between a few rows of data a smoothed kink has gaps, in which Newton's method is lost.
    has_gaps = (
        bool(errors.problems) and fit.root.field.is_kinked and fit.sample.information < min(_FEW_ROWS, fit.sample.count)
    )
    return Verdict("not_converged" if errors.problems else "ok", errors.problems, errors, found, saa_may_help=has_gaps)


def _may_be_inexact(fit: Fit, gainers: list[Deviation]) -> bool:
    """A short move may only mend the finishing step or a kink's smoothing. Among many members, so may a long one."""
    field, local = fit.root.field, fit.root.local
    assert local
    is_short = all((np.abs(gainer.w - fit.w) < 0.2 * local.scale).all() for gainer in gainers)
    is_rough = field.is_kinked or (fit.method == "sfb" and not field.model.is_separable)
    return is_rough and (is_short or local.jacobian.matrix is None)


def steps_advice(fit: Fit, verdict: Verdict) -> list[str]:
    """The verdict's messages, for a run with the user's own steps."""
    remedy = "Change --step, or leave out --batch and --step."
    if not (fit.root.converged or fit.interrupted):
        return [f"The iteration did not settle, so the given steps may not suit the game. {remedy}", *verdict.messages]
    if verdict.uncertainty and fit.average is not None:
        varying = verdict.uncertainty.propagation.varying(verdict.uncertainty.standard_error**2)
        lag = np.max(np.abs(fit.average - fit.w)[varying] / verdict.uncertainty.standard_error[varying], initial=0)
        if lag > 20:
            note = f"With these steps the plain average is {lag:,.0f} standard errors from the finished estimate."
            return [*verdict.messages, note]
    return verdict.messages


def _why_not_converged(root: Root) -> str:
    model = root.field.model
    growth = np.abs(root.w) / (1 + np.abs(model.start))
    farthest = int(np.nan_to_num(growth[: model.coordinates]).argmax())
    if root.ending is Ending.RUNAWAY or growth[farthest] > _LIMITLESS:
        index = farthest if growth[farthest] > _LIMITLESS else int(growth.argmax())
        what = model.names[index] if index < model.coordinates else f"The shadow price of {model.owner_of(index)}"
        return (
            f"{what} grows without limit, so the game may have no equilibrium. Check the signs of the losses and "
            "payoffs, and that the constraints can be met, or bound the strategy with a set."
        )
    restless = ""
    if local := root.local:
        residual = local.residual / local.scale
        restless = f": {model.owner_of(int(np.nan_to_num(np.abs(residual), nan=np.inf).argmax()))} does not settle"
    return (
        f"No point was found at which every player is content{restless}. The game may have no equilibrium in pure "
        "strategies. Check that each loss is convex in the player's own strategy, or try a start, or more --starts."
    )


def _who_gains(model: Model, found: Deviation) -> str:
    block, part = next((block, part) for block, part in model.parts if block.name == found.player)
    member = int(np.argmax(np.where(found.is_real, np.nan_to_num(found.gain), -np.inf)))
    who = f"{block.name}[{member}]" if block.members > 1 else block.name
    strategy = np.array2string(
        block.rows(found.w[part])[member].squeeze(),
        threshold=8,
        separator=", ",
        formatter={"float_kind": "{:.4g}".format},
    )
    move = f"gains {found.gain[member]:.4g} by moving alone to {strategy}"
    return (
        f"This point is stationary but no equilibrium: {who} "
        f"{move if np.isfinite(found.gain[member]) else 'is at a maximum of its loss'}. Its loss is not convex in its "
        "own strategy, so there may be no equilibrium in pure strategies. Check the loss's sign, or try more --starts."
    )


def _what_slides(model: Model, direction: Array) -> str:
    sliding = np.flatnonzero(direction[: model.coordinates])
    names = ", ".join(model.names[k] for k in sliding[:5]) + (f" and {len(sliding) - 5} more" * (len(sliding) > 5))
    return (
        f"This equilibrium has others arbitrarily near: {names} can shift without changing anyone's incentives, so "
        "there are no error bars. Add a cost or a constraint that breaks the tie."
    )
