"""Listing settings for `--help`."""

from textwrap import shorten

from mvh_models.config import Flat, Settings, as_typed, walk
from mvh_models.zoo.registry import FAMILIES

CHOOSE_A_MODEL = f"Add model=NAME to list a model's own settings: {', '.join(FAMILIES)}."


def list_settings(kind: type[Settings], values: Flat | None = None) -> str:
    """Each key with its value in `values`, or else its default, and what it means."""
    lines = []
    for key, field in walk(kind):
        value = (values or {}).get(key, "..." if field.is_required() else field.default)
        lines.append(f"  {f'{key}={shorten(as_typed(value), 60)}':<36} {field.description or ''}")
    return "\n".join(lines)
