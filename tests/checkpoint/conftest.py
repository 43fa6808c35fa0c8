import pytest

from long_runs import Project


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
