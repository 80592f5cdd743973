"""Small CSV files, as spreadsheets save them."""

import csv
from pathlib import Path

from mvh_models.errors import UserError

MAX_BYTES = 10_000_000


def read_rows(path: Path, setting: str) -> list[list[str]]:
    """Separated by commas, semicolons or tabs, with each cell stripped."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UserError(f"{setting}={path} is over {MAX_BYTES // 10**6} MB, too large for such a table.")
        text = path.read_text(encoding="utf-8-sig")
        rows = csv.reader(text.splitlines(keepends=True), delimiter=max(",;\t", key=text.count), skipinitialspace=True)
        return [[" ".join(cell.strip().splitlines()) for cell in row] for row in rows]
    except (OSError, UnicodeError, csv.Error) as error:
        raise UserError(f"Cannot read {setting}={path} as UTF-8 CSV: {error}") from error
