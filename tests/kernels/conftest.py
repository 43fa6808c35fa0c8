import pytest


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """Keep generated kernels out of the user's cache."""
    monkeypatch.setenv("EQUILIB_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"
