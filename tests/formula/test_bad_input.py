import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from equilib.errors import ScenarioError
from equilib.expression.nodes import Node, constant, noise, value_of, variable, walk
from equilib.formula.functions import FUNCTIONS
from equilib.formula.networks import Network
from equilib.formula.translate import Translator

VALUES = {
    "x": variable("x", (3,)),
    "M": variable("M", (3, 2)),
    "z": noise("z", ()),
    "cost": constant([1, 2, 0]),
    "lambda": constant(2),
    "G": Network(sparse.csr_array(np.eye(3, k=1))),
}


def translate(text, count=3, **formulas):
    return Translator(VALUES, formulas, count).expression(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cots[i]", "Did you mean 'cost'?"),
        ("expp(z)", "Did you mean 'exp'?"),
        ("2 x", "a product is 2 * x"),
        ("", "cannot read"),
        ("x + M", "shapes (3,) and (3, 2) do not match"),
        ("M @ x", "do not fit a matrix product"),
        ("sum(M)", "add axis=0 or axis=1"),
        ("sum(x, axis=1)", "has no axis 1"),
        ("x[3]", "Indices start at 0"),
        ("x[i + 1]", "Indices start at 0"),
        ("x[0.5]", "whole number"),
        ("x[z]", "cannot depend on a strategy or on noise"),
        ("sum(x[:i + 1])", "cumsum(x)[i]"),
        ("z[0]", "too many indices"),
        ("exp(z, z)", "wrong arguments"),
        ("np.exp(z)", "plain names"),
        ("1 if z > 0 else 2", "where(condition, a, b)"),
        ("1,5", "a decimal with a point"),
        ("x.shape", "not allowed"),
        ("'text'", "not allowed"),
        ("z % 2", "jump"),
        ("1 / 0", "division by zero"),
        ("(G / 0) @ x", "division by zero"),
        ("9**9**9", "huge power"),
        pytest.param("(" * 300 + "z" + ")" * 300, "nested too deeply", id="brackets"),
        pytest.param("exp(" * 150 + "z" + ")" * 150, "nested too deeply", id="calls"),
        pytest.param("-" * 50_000 + "z", "nested too deeply", id="signs"),
        pytest.param("z" + "**z" * 900, "nested too deeply", id="powers"),
        pytest.param("z" + "+z" * 20_000, "nested too deeply", id="terms"),
        pytest.param("z" + " " * 100_000, "characters", id="length"),
        pytest.param("x[" + "None, " * 40 + "]", "axes", id="axes"),
    ],
)
def test_message_names_the_cause(text, message):
    with pytest.raises(ScenarioError, match=re.escape(message)):
        translate(text)


def test_i_needs_a_group():
    with pytest.raises(ScenarioError, match=r"in 'own'.*count"):
        translate("own", count=0, own="x[i]")


def test_circular_formulas():
    with pytest.raises(ScenarioError, match="a -> b -> a"):
        translate("a", a="b + 1", b="a + 1")


def test_doubling_formulas_share_their_nodes():
    formulas = {f"f{k + 1}": f"f{k} * f{k}" for k in range(40)}
    assert len(walk([translate("f40", f0="z", **formulas)])) == 41


def test_doubling_arrays_are_refused():
    formulas = {f"f{k + 1}": f"[f{k}, f{k}]" for k in range(40)}
    with pytest.raises(ScenarioError, match="limit"):
        translate("f40", f0="z", **formulas)


def test_long_chains_of_formulas_are_refused():
    with pytest.raises(ScenarioError, match="nested too deeply"):
        translate("f2000", f0="z", **{f"f{k + 1}": f"f{k}" for k in range(2000)})


@pytest.mark.parametrize(
    ("text", "value"), [("-2^2", -4), ("2^3^2", 512), ("lambda \u00d7 3 \u2212 1", 5), ("1 +\n 2  # note", 3)]
)
def test_formulas_as_people_type_them(text, value):
    assert value_of(translate(text)) == value


ATOMS = st.sampled_from([*VALUES, "G[i]", "i", "0", "1", "-1", "2", "0.5", "1e300", "None", "[]", "[0, 1]", "True"])
FORMS = [f"({{}} {op} {{}})" for op in ["+", "-", "*", "/", "**", "@", "%", "//", "<", "==", "and", "or", "&", "in"]]
FORMS += ["{}[{}]", "{}[{}:{}]", "{}[::{}]", "{}[{}, {}]", "{}[:, {}]", "[{}, {}]", "({}).T", "(-{})", "(not {})"]
FORMS += [name + args for name in FUNCTIONS for args in ("({})", "({}, {})", "({}, {}, {})", "({}, axis={})")]
FORMULAS = st.recursive(
    ATOMS, lambda inner: st.builds(str.format, st.sampled_from(FORMS), inner, inner, inner), max_leaves=12
)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(FORMULAS | st.text(max_size=20), st.sampled_from([0, 1, 3]))
def test_any_text_gives_a_node_or_a_message(text, count):
    try:
        outcome = translate(text, count)
    except ScenarioError as error:
        outcome = error
    assert isinstance(outcome, Node) or outcome.problem
