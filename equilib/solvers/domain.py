"""Keeps the pilot on one side of a formula's poles: that of a given start, or else of doing next to nothing."""

from dataclasses import replace

from equilib.contracts import Array
from equilib.expression import ops
from equilib.expression.derivatives import gradient
from equilib.expression.nodes import Node, constant, literal
from equilib.linearise.field import Field
from equilib.model import Model
from equilib.model.inclusion import Participant
from equilib.model.poles import divisors
from equilib.solvers.newton import Root, find_root

_AT_REST = 1e-9  # of the start
_ROOM = 0.05  # wanted of each divisor, as a share of its value at rest


def is_beyond_a_pole(root: Root) -> bool:
    field, model = root.field, root.field.model
    if not (shares := model.negative_divisors).size:
        return False
    rest = model.start * (1 if any(player.has_start for player in model.players) else _AT_REST)
    at_root, at_rest = (shares(field.values(w), field.sample) for w in (root.w, rest))
    return bool(((at_root > 0.5 / field.sample.count) & (at_rest == 0)).any())


def before_the_poles(field: Field, start: Array) -> Array:
    """A point of the sets at which the divisors have room, if there is one."""
    model = field.model
    forces = [_away_from_poles(model, player) for player in model.players]
    forces += [ops.ZERO] * (len(model.blocks) - len(forces))
    return find_root(replace(field, model=replace(model, forces=forces, quantities=[])), start, tolerance=1e-3).w


def _away_from_poles(model: Model, player: Participant) -> Node:
    chooser, own = player.chooser, divisors([player.loss] if player.loss else [])
    rest = {b.variable: constant(_AT_REST * b.start.reshape(b.variable.shape)) for b in model.blocks}
    at_rest = ops.substitute(own, rest | {chooser.y: chooser.each(rest[chooser.strategy])})
    lacks = (ops.subtract(literal(_ROOM), ops.divide(now, then)) for now, then in zip(own, at_rest, strict=True))
    crowding = ops.add(*(ops.total(ops.apply("hinge_power", lack, ops.TWO)) for lack in lacks))
    return chooser.settled(gradient(crowding, chooser.y))
