"""A user's table of who wears each outfit."""

import csv
from collections.abc import Collection
from pathlib import Path

from mvh_models.errors import UserError

MAX_BYTES = 10_000_000


def read_persons(path: Path, outfits: Collection[str]) -> dict[str, str]:
    """From rows that start with an outfit and a person. Other rows, such as titles and headers, are passed over."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UserError(f"data.persons={path} is over {MAX_BYTES // 10**6} MB, too large for a list of outfits.")
        text = path.read_text(encoding="utf-8-sig")
        rows = list(csv.reader(text.splitlines(), delimiter=max(",;\t", key=text.count), skipinitialspace=True))
    except (OSError, UnicodeError, csv.Error) as error:
        raise UserError(f"Cannot read data.persons={path} as UTF-8 CSV: {error}") from error
    known = {name.casefold(): name for name in outfits}
    persons: dict[str, str] = {}
    for line, row in enumerate(rows, 1):
        outfit, person, *_ = [cell.strip().casefold() for cell in (*row, "", "")]
        if outfit in known and person and persons.setdefault(known[outfit], person) != person:
            raise UserError(f"Line {line} of {path} gives {known[outfit]} a second person. Keep one.")
    if not persons:
        raise UserError(f"data.persons={path} names none of the outfits. Write rows like {min(outfits)},anna")
    return persons
