"""Guesses values for the fields that an author gives no example of, so that most kinds can be checked as they are."""

from collections.abc import Iterator, Mapping
from itertools import islice, product
from typing import Any, Literal, get_args, get_origin
from unittest import SkipTest

import numpy as np

from equilib.contracts import Role
from equilib.model.fields import REQUIRED, declared_fields, field_type
from equilib.testing.subject import Example

_MOST_FORMS = 81  # four fields, each a number, a vector or a matrix
# The first number, the gap to the next field's, and the size of a strategy. Rising numbers suit `lower` then `upper`,
# and fractions suit probabilities.
_SCALES = ((1.3, 0.4, 1.0), (0.3, 0.1, 0.1), (3.7, -0.4, 1.0))


def roles(cls: type) -> dict[str, Any]:
    return {name: field_type(annotation) for name, (annotation, _) in declared_fields(cls).items()}


def guesses(cls: type, given: Mapping[str, Any], count: int, size: int) -> Iterator[Example]:
    """Examples that keep to what is given, the likeliest first."""
    wanted = roles(cls)
    # A formula in an Input field stands for noise or for other players, which a check does not have.
    fields = {name: v for name, v in given.items() if not (wanted.get(name) is Role.INPUT and isinstance(v, str))}
    start = None if "start" in wanted else fields.pop("start", None)
    absent = {name: default for name, (_, default) in declared_fields(cls).items() if name not in fields}
    required = [name for name, default in absent.items() if default is REQUIRED and wanted[name] is not Role.COUNT]
    if hard := [name for name in required if not _forms(wanted[name], 1.0, 1)]:
        raise SkipTest(f"no value can be guessed for {', '.join(hard)}. Give the class an `example`.")
    optional = [name for name, default in absent.items() if default is None and _forms(wanted[name], 1.0, 1)]
    for extra, (first, gap, typical) in product(range(len(optional) + 1), _SCALES):
        names = required + optional[:extra]
        forms = [_forms(wanted[name], first + gap * k, size or count or 3) for k, name in enumerate(names)]
        for values in islice(product(*forms), _MOST_FORMS):
            guessed = dict(zip(names, values, strict=True))
            yield Example(guessed | fields, count, size, typical if start is None else np.asarray(start))


def _forms(wanted: Any, number: float, length: int) -> list[Any]:
    """The values to try for a field of this type. The matrix is positive definite."""
    number = round(number, 2)
    vector = (number * (1 + np.arange(length) / 20)).round(3)
    matrix = np.diag(vector) + round(number / 10, 3)
    if get_origin(wanted) is Literal:
        return list(get_args(wanted))
    forms: dict[Any, list[Any]] = {
        float: [number],
        int: [2, length],
        bool: [True],
        list: [vector.tolist()],
        np.ndarray: [vector, matrix, number],
        Role.SCALAR: [number],
        Role.VECTOR: [vector],
        Role.INPUT: [number, vector, matrix],
        None: [number, vector, matrix],
    }
    return forms.get(wanted, [])
