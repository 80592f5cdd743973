"""A user's table of who wears each outfit."""

from collections.abc import Collection
from pathlib import Path

from mvh_models.errors import UserError
from mvh_models.io.tables import read_rows


def read_persons(path: Path, outfits: Collection[str]) -> dict[str, str]:
    """From rows that start with an outfit and a person. Other rows, such as titles and headers, are passed over."""
    rows = read_rows(path, "data.persons")
    known = {name.casefold(): name for name in outfits}
    persons: dict[str, str] = {}
    for line, row in enumerate(rows, 1):
        outfit, person, *_ = [cell.casefold() for cell in (*row, "", "")]
        if outfit in known and person and persons.setdefault(known[outfit], person) != person:
            raise UserError(f"Line {line} of {path} gives {known[outfit]} a second person. Keep one.")
    if not persons:
        raise UserError(f"data.persons={path} names none of the outfits. Write rows like {min(outfits)},anna")
    return persons
