"""A user's tables of actions: which frames show what."""

import re
from collections.abc import Sequence
from pathlib import Path

from mvh_models.errors import UserError
from mvh_models.io.tables import read_rows

Span = tuple[int, int, str]
"""The first frame, the last frame and the action."""
HEADINGS = ("outfit", "first|start", "last|end", "action")


def _frame(cell: str) -> int | None:
    """A spreadsheet's number format may add decimals or group the thousands."""
    found = re.fullmatch(r"(\d{1,9}|[1-9]\d{0,2}(?:[,.'\s]\d{3})+)(?:[.,]00?)?", cell)
    return int(re.sub(r"\D", "", found[1])) if found else None


def add_span(spans: list[Span], cells: Sequence[str], where: str, example: str) -> None:
    """Cells that do not start with a number, such as titles, are passed over."""
    *ends, action = (*cells, "", "", "")[:3]
    if not ends[0].lstrip("-")[:1].isdigit():
        return
    first, last = map(_frame, ends)
    if first is None or last is None or first > last or not action:
        raise UserError(f"{where} must give a first frame, a last frame and an action: {example}")
    if any(first <= end and start <= last for start, end, _ in spans):
        raise UserError(f"{where} overlaps an earlier one. Both frames belong to the action.")
    spans.append((first, last, action))


def outfit_key(name: str) -> str:
    """Spreadsheets drop the zeros before a number, and format it."""
    return name.casefold() if (number := _frame(name)) is None else str(number)


def _columns(rows: Sequence[Sequence[str]]) -> list[int]:
    """Where a heading names all four, those; otherwise the first four that hold anything."""
    for row in rows[:10]:
        named = [[at for at, cell in enumerate(row) if re.match(start, cell.casefold())] for start in HEADINGS]
        if all(len(found) == 1 for found in named):
            return [found[0] for found in named]
    used = sorted({at for row in rows if len(row) > 1 for at, cell in enumerate(row) if cell})
    return [*used, *[max(map(len, rows), default=0)] * 4][:4]


def read_outfit_actions(path: Path, setting: str) -> dict[str, list[Span]]:
    """Rows of outfit, first frame, last frame and action, by `outfit_key`. An action keeps its first spelling."""
    example, spellings = "100001,5,300,wave", dict[str, str]()
    outfits: dict[str, list[Span]] = {}
    rows = read_rows(path, setting)
    columns = _columns(rows)
    for line, row in enumerate(rows, 1):
        outfit, first, last, action = (row[column] if column < len(row) else "" for column in columns)
        if _frame(first) is not None and re.fullmatch(r"|#.*|[\d.,]+e\+\d+", outfit.casefold()):
            raise UserError(f"Line {line} of {path} has the outfit {outfit!r}. Write out its name in every row.")
        action = spellings.setdefault(action.casefold(), action)
        add_span(outfits.setdefault(outfit_key(outfit), []), (first, last, action), f"Line {line} of {path}", example)
    if not any(outfits.values()):
        raise UserError(f"{setting}={path} has no rows of outfit, first frame, last frame and action: {example}")
    return {outfit: spans for outfit, spans in outfits.items() if spans}
