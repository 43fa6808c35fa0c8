import itertools

import pytest

import equilib


@pytest.fixture
def load(tmp_path):
    """The game in a scenario's text."""
    numbers = itertools.count()

    def loaded(text, **options):
        path = tmp_path / f"game{next(numbers)}.toml"
        path.write_text(text)
        return equilib.load(path, **options)

    return loaded


@pytest.fixture
def processes(monkeypatch):
    """Even small tasks go to processes."""
    monkeypatch.setattr("equilib.studies.parallel.WORTH_PROCESSES", 0)
