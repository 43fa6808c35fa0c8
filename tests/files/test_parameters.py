import networkx as nx
import numpy as np
import pytest
from scipy import sparse

from equilib import ScenarioError
from equilib.files import resolve_parameter


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "firms.csv").write_text("cost,error,gap\n10,1,\n8,2,5\n")
    return tmp_path


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (3, 3),
        (np.float32(0.5), 0.5),
        ([[1, 2], (3, np.inf)], [[1, 2], [3, np.inf]]),
        (np.arange(2), [0, 1]),
        ({"file": "firms.csv", "column": "cost"}, [10, 8]),
        ({"file": "firms.csv", "columns": ["error", "cost"]}, [[1, 10], [2, 8]]),
    ],
)
def test_numbers(folder, given, expected):
    value = resolve_parameter(given, folder).value
    assert (value.dtype, value.tolist()) == (float, expected)


def test_formulas_pass_through(folder):
    assert resolve_parameter("2 * a", folder).value == "2 * a"
    assert resolve_parameter([[1, "a"], ["max(a, b)", 2]], folder).value == "[[1.0, a], [max(a, b), 2.0]]"


def test_standard_errors(folder):
    assert resolve_parameter({"value": [1, 2], "standard_error": 0.5}, folder).standard_error.tolist() == [0.5, 0.5]
    given = {"file": "firms.csv", "column": "cost", "standard_error": {"file": "firms.csv", "column": "error"}}
    parameter = resolve_parameter(given, folder)
    assert (parameter.value.tolist(), parameter.standard_error.tolist()) == ([10, 8], [1, 2])


def test_graphs_from_python(folder):
    parameter = resolve_parameter(nx.DiGraph([(10, 9)]), folder)
    assert (parameter.labels, parameter.value.toarray().tolist()) == (["9", "10"], [[0, 0], [1, 0]])
    assert resolve_parameter(sparse.coo_matrix([[0, 2]]), folder).value.toarray().tolist() == [[0, 2]]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([[1, 2], [3]], r"entry \[1\] has shape \(1,\)"),
        ([[1, 2], [3, True]], r"entry \[1, 1\] must be a number"),
        (np.array([1, np.nan]), r"entry \[1\] is NaN"),
        ([], "is empty"),
        (10**400, "too large"),
        (["1,5", "2,5"], "decimal point"),
        ({"file": "firms.csv", "column": "gap"}, "line 2, column 'gap'"),
        ({"file": "firm.csv", "column": "cost"}, "there is no file"),
        ({"file": "firms.csv", "colum": "cost"}, "Did you mean 'column'"),
        ({"file": "firms.csv"}, "one of `column` and `columns`"),
        ({"value": 1, "standard_error": -1}, "standard_error: must be"),
        ({"value": [1, 2], "standard_error": [1, 2, 3]}, "standard_error: has shape"),
        ({"kind": "normal"}, r"belong in \[noise\]"),
    ],
)
def test_bad_parameters(folder, given, message):
    with pytest.raises(ScenarioError, match=message):
        resolve_parameter(given, folder)
