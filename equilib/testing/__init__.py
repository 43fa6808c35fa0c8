"""Conformance checks for plugin authors. With pytest:

@pytest.mark.parametrize("check", equilib.testing.checks(my_plugin), ids=str)
def test_conforms(check):
    check()
"""

from equilib.testing.subject import ConformanceError
from equilib.testing.suite import Check, check, checks

__all__ = ["Check", "ConformanceError", "check", "checks"]
