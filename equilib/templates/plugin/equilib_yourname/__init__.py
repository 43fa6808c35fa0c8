"""A loss and a set for equilib. The fields of each class are its keys in a scenario."""

from dataclasses import dataclass

import numpy as np

from equilib import Array, Input, Inputs, Scalar, ScenarioError, Shape, hookimpl


@dataclass(frozen=True)
class Commons:
    """Members spread their effort over sites. A site pays `reward`, less `crowding` times all the effort there.

    `x` is the whole group's strategy, of shape (count, size). Results have the samples along their first axis.
    """

    reward: Input  # may be noise, or a formula of other players: its values arrive as z.reward
    crowding: float = 1.0  # a number, or a formula of the parameters

    # Optional: both methods are affine in this field, so equilib may pass the mean of a batch in place of the batch.
    linear_in = ("reward",)

    def validate(self, shape: Shape) -> None:
        """Optional: refuse bad input before any work is done."""
        if len(shape) != 2:
            raise ScenarioError("the player needs both a count and a size.")
        if self.crowding <= 0:
            raise ScenarioError(f"must be above 0, but is {self.crowding}.", "crowding")

    def gradient(self, x: Array, z: Inputs) -> Array:
        """Each member's gradient in its own strategy. Shape (samples, count, size)."""
        return np.asarray(self.crowding * (x.sum(axis=0) + x) - z.reward)

    def value(self, x: Array, z: Inputs) -> Array:
        """Optional: each member's loss, so that payoffs are reported. Shape (samples, count)."""
        return np.asarray(((self.crowding * x.sum(axis=0) - z.reward) * x).sum(axis=-1))


@dataclass(frozen=True)
class Budget:
    """Nonnegative amounts that sum to at most `total`."""

    total: Scalar  # may differ by member: it arrives as a column, with one row or a row for each

    def validate(self, shape: Shape) -> None:
        if (self.total < 0).any():
            raise ScenarioError("must be at least 0.", "total")

    def project(self, y: Array) -> Array:
        """The nearest point of the set to each row of `y`, whose shape is (members, size)."""
        largest_sums = np.sort(y, axis=1)[:, ::-1].cumsum(axis=1)
        cuts = (largest_sums - self.total) / np.arange(1, y.shape[1] + 1)
        return np.asarray(np.maximum(y - cuts.max(axis=1, keepdims=True, initial=0), 0))


@hookimpl
def equilib_losses() -> dict[str, type]:
    return {"yourname_commons": Commons}


@hookimpl
def equilib_sets() -> dict[str, type]:
    return {"yourname_budget": Budget}
