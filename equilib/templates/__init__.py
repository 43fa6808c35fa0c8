"""Writes a new plugin package from the one in this folder, with its own name in place of `yourname`."""

import re
from importlib.metadata import distribution
from pathlib import Path

from equilib.errors import ScenarioError

_TEMPLATE = Path(__file__).with_name("plugin")
_PLACEHOLDER = "yourname"


def write_plugin(folder: Path) -> list[Path]:
    """The package is named after the folder. No file is ever overwritten."""
    name = _package_name(folder)
    texts = {
        folder / str(file.relative_to(_TEMPLATE)).replace(_PLACEHOLDER, name): file.read_text("utf-8")
        for file in sorted(_TEMPLATE.rglob("*"))
        if file.suffix in (".py", ".toml", ".md")
    }
    try:
        if taken := next((path for path in texts if path.exists()), None):
            raise ScenarioError(f"'{taken}' exists already. Choose a new folder.")
        for path, text in texts.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text.replace(_PLACEHOLDER, name), "utf-8")
    except OSError as error:
        raise ScenarioError(f"cannot write there: {error.strerror}. Choose another folder.", file=folder) from None
    return list(texts)


def _package_name(folder: Path) -> str:
    name = "_".join(re.findall(r"[a-z0-9]+", folder.resolve().name.lower())).removeprefix("equilib_") or "plugin"
    # Under one of these names, installing the package would replace a part of equilib.
    taken = {"games", *(point.module.removeprefix("equilib_") for point in distribution("equilib-games").entry_points)}
    return f"my_{name}" if name in taken else name
