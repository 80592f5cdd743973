"""Where the package finds its own files and keeps its cache."""

import os
from pathlib import Path

from platformdirs import user_cache_path

PACKAGE = Path(__file__).parent


def bundled(folder: str) -> Path:
    """`configs` or `checkpoints`: inside the package in a wheel, beside it in a checkout."""
    inside = PACKAGE / folder
    return inside if inside.is_dir() else PACKAGE.parent / folder


def cache_folder() -> Path:
    return Path(os.environ.get("MVH_CACHE") or user_cache_path("mvh-models")).expanduser()


def people_folder() -> Path:
    """Of the procedural people that commands make when they are given no data."""
    return cache_folder() / "people"
