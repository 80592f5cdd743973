"""The user's table of actions."""

from pathlib import Path

from mvh_models.errors import UserError
from mvh_models.io.tables import read_rows


def read_actions(path: Path) -> list[tuple[int, int, str]]:
    """Rows of first frame, last frame and action. Rows that do not start with a number, such as titles, are skipped."""
    spans: list[tuple[int, int, str]] = []
    for line, row in enumerate(read_rows(path, "actions"), 1):
        first, last, action, *_ = (*row, "", "", "")
        if not first[:1].isdigit():
            continue
        if not (first.isdecimal() and last.isdecimal() and action and int(first) <= int(last)):
            raise UserError(f"Line {line} of {path} must give a first frame, a last frame and an action: 0,120,walk")
        if any(int(first) <= end and start <= int(last) for start, end, _ in spans):
            raise UserError(f"Line {line} of {path} overlaps an earlier one. Both frames belong to the action.")
        spans.append((int(first), int(last), action))
    if not spans:
        raise UserError(f"actions={path} has no rows of first frame, last frame and action, such as 0,120,walk")
    return spans
