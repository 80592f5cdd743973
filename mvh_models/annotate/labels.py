"""The user's table of actions."""

from pathlib import Path

from mvh_models.data.action_labels import Span, add_span
from mvh_models.errors import UserError
from mvh_models.io.tables import read_rows


def read_actions(path: Path) -> list[Span]:
    """Rows of first frame, last frame and action."""
    spans: list[Span] = []
    for line, row in enumerate(read_rows(path, "actions"), 1):
        add_span(spans, row, f"Line {line} of {path}", "0,120,walk")
    if not spans:
        raise UserError(f"actions={path} has no rows of first frame, last frame and action, such as 0,120,walk")
    return spans
