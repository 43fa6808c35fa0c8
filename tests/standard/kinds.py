"""Builds kinds as the engine would hand them over, and differentiates their maps."""

import dataclasses
from typing import get_type_hints

import numpy as np

from equilib import Scalar, Vector


def bound(cls, size=None, **values):
    """An instance whose fields, defaults included, are arrays of the documented shapes."""
    hints = get_type_hints(cls, include_extras=True)
    fields = {}
    for field in dataclasses.fields(cls):
        if (value := values.get(field.name, field.default)) is not None:
            value = np.array(value, dtype=float)
            if hints[field.name] == Scalar:
                value = value.reshape(-1, 1)
            elif hints[field.name] == Vector:
                value = value + np.zeros((1, size))
        fields[field.name] = value
    return cls(**fields)


def generator(seed=0):
    return np.random.Generator(np.random.SFC64(seed))


def assert_derivative(function, jacobian, y):
    direction = generator(1).normal(size=y.shape)
    secant = (function(y + 1e-7 * direction) - function(y - 1e-7 * direction)) / 2e-7
    np.testing.assert_allclose(jacobian.apply(direction), secant, atol=1e-6)
