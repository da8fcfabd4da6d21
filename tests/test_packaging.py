"""What an ordinary install gets. An editable one finds every folder, whether listed or not."""

import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_every_package_is_installed():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    folders = {"anfir": "anfir", **settings["package-dir"]}
    found = {
        ".".join([name, *module.parent.relative_to(ROOT / folder).parts])
        for name, folder in folders.items()
        for module in (ROOT / folder).rglob("*.py")
    }
    assert set(settings["packages"]) == found
