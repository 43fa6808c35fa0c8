"""Assembles the model of a game, and refuses bad input on the way."""

import math
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from importlib.metadata import version
from typing import Any

import numpy as np

from equilib import limits
from equilib.contracts import Array
from equilib.errors import ScenarioError, located
from equilib.expression import ops
from equilib.expression.averaging import expectations
from equilib.expression.derivatives import gradient
from equilib.expression.nodes import Node, walk
from equilib.formula.translate import NeedsGroupError
from equilib.game import Game, Player
from equilib.model import objectives
from equilib.model.chooser import Chooser
from equilib.model.fields import as_rows, bind, validated_instance
from equilib.model.hidden import NOBODY, HiddenPlayers
from equilib.model.inclusion import Block, Model, Participant, Quantity
from equilib.model.laws import build_noise
from equilib.model.objectives import Objective
from equilib.model.plugin_loss import from_plugin, penalty_value
from equilib.model.proximal import PluginProximal, Proximal
from equilib.model.region import Region
from equilib.model.risk import risk_averse
from equilib.model.scope import Scope
from equilib.schema import validated


def build_model(game: Game) -> Model:
    game = source = validated(game)
    with located(file=game.file), np.errstate(all="ignore"):
        versions: dict[str, str] = {}
        if game.game is not None:
            game, versions = expanded(game)
        model = _Builder(Scope(game), source).model()
        model.versions.update(versions, **{"equilib-games": _own_version()})
        return model


@lru_cache
def _own_version() -> str:
    return version("equilib-games")


def expanded(game: Game) -> tuple[Game, dict[str, str]]:
    """The game that a `[game]` table builds, with the scenario's other tables added to it."""
    scope = Scope(game)
    with located("game"):
        bound = bind("game", game.game, scope, "")
        with bound.blamed("build"):
            built = validated_instance(bound, ()).build()
    tables: dict[str, Any] = {
        table: {**getattr(built, table), **getattr(game, table)}
        for table in ("parameters", "noise", "formulas", "constraints", "outputs", "solver")
    }
    merged = replace(game, game=None, players=built.players, title=game.title or built.title, **tables)
    return validated(merged), scope.versions


class _Builder:
    def __init__(self, scope: Scope, source: Game) -> None:
        self.scope, self.game, self.source = scope, scope.game, source
        self.hidden = HiddenPlayers(scope)
        self.quantities: list[Quantity] = []
        own = (name for player in self.game.players.values() for name in player.constraints)
        self.constraint_names = Counter([*self.game.constraints, *own])

    def model(self) -> Model:
        choosers = [self._chooser(name, player) for name, player in self.game.players.items()]
        if sum(chooser.strategy.size for chooser in choosers) > limits.COORDINATES:
            raise ScenarioError(f"there are over {limits.COORDINATES:,} coordinates. Lower count or size.", "players")
        noise = build_noise(self.scope)
        self.scope.values.update({chooser.name: chooser.strategy for chooser in choosers})
        self._check_named_formulas(choosers)
        players, blocks, forces, reactions = map(list, zip(*map(self._player, choosers), strict=True))
        shared = self._shared_constraints()
        pushes = [gradient(ops.add(*(priced for priced, _, _ in shared)), chooser.strategy) for chooser in choosers]
        reactions = list(map(ops.add, reactions, self.hidden.lift_fixed_kinks(pushes, NOBODY)))
        players = [_held_to(player, shared) for player in players]
        self._outputs()
        zeros = [ops.ZERO] * len(self.hidden.blocks)
        forces, reactions = forces + zeros, reactions + self.hidden.operators
        smoothed = self.hidden.smooth_random_kinks([*forces, *reactions, *(q.node for q in self.quantities)])
        return Model(
            self.game,
            self.source,
            noise,
            players,
            blocks + self.hidden.blocks,
            [smoothed[node] for node in forces],
            [smoothed[node] for node in reactions],
            [replace(quantity, node=smoothed[quantity.node]) for quantity in self.quantities],
            self.hidden.kinks,
            self.scope.standard_errors,
            self.scope.versions,
            self.scope.messages,
        )

    def _chooser(self, name: str, player: Player) -> Chooser:
        with located(f"players.{name}.count"):
            count = 0 if player.count is None else self.scope.shape(player.count)[0]
        with located(f"players.{name}.size"):
            return Chooser(name, count, () if player.size is None else self.scope.shape(player.size))

    def _check_named_formulas(self, choosers: list[Chooser]) -> None:
        """So that a fault is reported under the formula's own key, even if nothing uses it."""
        for_groups_only = [NeedsGroupError] if any(chooser.count for chooser in choosers) else []
        for name in self.game.formulas:
            with located(f"formulas.{name}"), suppress(*for_groups_only):
                self.scope.translator().lookup(name)

    def _player(self, chooser: Chooser) -> tuple[Participant, Block, Node, Node]:
        name, player = chooser.name, self.game.players[chooser.name]
        members, size = max(chooser.count, 1), chooser.y.size
        with located(f"players.{name}"):
            pieces = self._pieces(player, chooser)
            region = Region([piece for piece in pieces.values() if piece.is_set], members, size)
            objective = self._objective(player, chooser)
            if player.risk is not None:
                with located("risk"):
                    objective = risk_averse(objective, player.risk, chooser, self.hidden)
            constraints, priced = self._own_constraints(player, chooser)
            with located("start"):
                start = (
                    _default_start(region, members)
                    if player.start is None
                    else self._start(player.start, chooser, region)
                )
            labels = self._labels(player, chooser)
        # A nonconvex set has no multiplier, and a box is what keeps log(x) defined, so these are projected on.
        ranked = sorted(pieces, key=lambda key: (pieces[key].convex, not pieces[key].is_set, not pieces[key].separable))
        if any(not pieces[key].convex for key in ranked[1:]):
            raise ScenarioError(
                "only one set may be nonconvex. Write the others as constraints.", f"players.{name}.set"
            )
        multipliers = [self.hidden.multiplier(key, pieces[key], chooser) for key in ranked[1:]]
        force, push = self.hidden.lift_fixed_kinks([objective.gradient, gradient(priced, chooser.y)], chooser)
        loss = self._losses(objective, pieces.get("penalty"), chooser)
        proximal = pieces[ranked[0]] if ranked else Proximal()
        block = Block(
            "strategy", name, chooser.strategy, members, proximal, start, region.width, piece="".join(ranked[:1])
        )
        participant = Participant(
            chooser, region, objective.loss is not None, loss, constraints, labels, player.start is not None
        )
        return participant, block, chooser.settled(force), chooser.settled(ops.add(push, *multipliers))

    def _pieces(self, player: Player, chooser: Chooser) -> dict[str, PluginProximal]:
        given: dict[str, Any] = {}
        for key in ("set", "penalty"):
            if isinstance(value := getattr(player, key), list | tuple) and key == "set":
                given |= {f"set[{k}]": one for k, one in enumerate(value)}
            elif value is not None:
                given[key] = value
        pieces, size = {}, chooser.y.size
        for key, table in given.items():
            category = key.partition("[")[0]
            with located(key):
                bound = bind(category, table, self.scope, f"players.{chooser.name}.{key}", chooser.count, size)
                pieces[key] = PluginProximal(bound, max(chooser.count, 1), size, is_set=category == "set")
        return pieces

    def _objective(self, player: Player, chooser: Chooser) -> Objective:
        key = next(key for key in ("loss", "payoff", "gradient") if getattr(player, key) is not None)
        given = getattr(player, key)
        with located(key):
            if not isinstance(given, str | list | int | float):
                # A plugin knows its own sign, so it means the same under each of the three keys.
                bound = bind("loss", given, self.scope, f"players.{chooser.name}.{key}", chooser.count)
                objective = from_plugin(bound, chooser)
            elif key == "gradient":
                objective = objectives.from_gradient_formula(self.scope.node(given, chooser.count), chooser)
            else:
                node = self.scope.node(given, chooser.count)
                objective = objectives.from_loss_formula(ops.negative(node) if key == "payoff" else node, chooser)
            expectations([objective.gradient, objective.loss or ops.ZERO])  # refuses nested ones under this key
        return objective

    def _losses(self, objective: Objective, penalty: PluginProximal | None, chooser: Chooser) -> Node | None:
        """Records the payoff, and gives the loss in deviating."""
        if objective.loss is None or (penalty and not hasattr(penalty.instances[0], "value")):
            return None
        extra = penalty_value(penalty, chooser) if penalty else ops.ZERO
        if objective.settled_loss:
            payoff = ops.negative(chooser.settled(ops.add(objective.settled_loss, extra)))
            self.quantities.append(Quantity("payoffs", chooser.name, payoff))
        return ops.add(objective.loss, extra) if objective.can_deviate else None

    def _constraint(self, text: str, count: int) -> tuple[Node, bool]:
        excess, is_equality = self.scope.translator(count).constraint(text)
        objectives.refuse_jumps(excess, "constraint")
        if excess.random:
            name = next(node.data for node in walk([excess], lambda node: not node.random) if node.op == "noise")
            raise ScenarioError(
                f"'{name}' is noise, and strategies are chosen before it is seen. "
                "Put it inside E(...) to make the constraint hold on average."
            )
        if not excess.variables:
            raise ScenarioError("mentions no strategy. Name a player in it, or remove it.")
        expectations([excess])
        return excess, is_equality

    def _own_constraints(self, player: Player, chooser: Chooser) -> tuple[list[tuple[Node, bool]], Node]:
        constraints, priced = [], ops.ZERO
        for name, text in player.constraints.items():
            with located(f"constraints.{name}"):
                excess, is_equality = self._constraint(text, chooser.count)
                excess = chooser.deviated(excess)
                if others := excess.variables - {chooser.y.data}:
                    own = f"{chooser.name}[i]" if chooser.count else chooser.name
                    raise ScenarioError(
                        f"may involve only the player's own strategy, {own}, but it involves '{min(others)}'. "
                        "Put a constraint that players share in [constraints]."
                    )
            label = name if self.constraint_names[name] == 1 else f"{chooser.name}.{name}"
            price = self.hidden.price(label, excess, is_equality, chooser)
            self.quantities.append(Quantity("shadow_prices", label, chooser.stacked(price)))
            constraints.append((excess, is_equality))
            priced = ops.add(priced, ops.total(ops.multiply(price, excess)))
        return constraints, priced

    def _shared_constraints(self) -> list[tuple[Node, Node, bool]]:
        shared = []
        for name, text in self.game.constraints.items():
            with located(f"constraints.{name}"):
                excess, is_equality = self._constraint(text, 0)
            price = self.hidden.price(name, excess, is_equality, NOBODY)
            self.quantities.append(Quantity("shadow_prices", name, price))
            shared.append((ops.total(ops.multiply(price, excess)), excess, is_equality))
        return shared

    def _outputs(self) -> None:
        for name, text in self.game.outputs.items():
            with located(f"outputs.{name}"):
                [node] = ops.rewrite([self.scope.node(text)], objectives.blended)
                expectations([node])
            self.quantities.append(Quantity("outputs", name, node))

    def _start(self, given: Any, chooser: Chooser, region: Region) -> Array:
        rows = as_rows(self.scope.fixed(given, chooser.count), chooser.count, chooser.y.size)
        if not np.isfinite(rows).all():
            raise ScenarioError("must be finite.")
        return region.project(np.tile(rows, (max(chooser.count, 1) // len(rows), 1)))

    def _labels(self, player: Player, chooser: Chooser) -> list[str] | None:
        length = math.prod(chooser.strategy.shape[:1])
        if player.labels is None:
            return next((labels for labels in self.scope.node_labels if len(labels) == length), None)
        if len(player.labels) != length:
            what = "member" if chooser.count else "component"
            raise ScenarioError(f"has {len(player.labels)} names, but needs {length}: one for each {what}.", "labels")
        return list(player.labels)


def _default_start(region: Region, members: int) -> Array:
    """Where members share out something bounded, their total must start short of it, as in `sqrt(1 - sum(x))`."""
    shared_out = region.inside / members
    is_allowed = np.isfinite(region.width) & (region.project(shared_out / 2) == shared_out / 2)
    return np.where(is_allowed.all(axis=1, keepdims=True), shared_out, region.inside)


def _held_to(player: Participant, shared: list[tuple[Node, Node, bool]]) -> Participant:
    """A deviation must keep to the shared constraints too."""
    if player.loss is None:
        return player
    chooser = player.chooser
    involved = [(excess, equal) for _, excess, equal in shared if chooser.name in excess.variables]
    try:
        return replace(player, constraints=player.constraints + [(chooser.deviated(c), equal) for c, equal in involved])
    except ScenarioError:  # too many rows for each member to have its own copy
        return replace(player, loss=None)
