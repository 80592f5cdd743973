"""MVHumanNet's captions: JSON files that map an outfit to one text."""

from functools import lru_cache
from pathlib import Path

from mvh_models.errors import DataError
from mvh_models.io.arrays import read_value, reading

MAX_BYTES = 50_000_000


def tidied(caption: str) -> str | None:
    return " ".join(caption.split()) or None


@lru_cache(maxsize=16)
def _read_map(path: Path, changed: int) -> dict[str, str | None]:
    """Thousands of outfits share a file; `changed` has it read again after an edit."""
    with reading(path):
        if path.stat().st_size > MAX_BYTES:
            raise DataError(f"{path} is over {MAX_BYTES // 10**6} MB. Split the captions between files.")
        return {outfit: tidied(caption) for outfit, caption in read_value(path).items()}


def find_caption(place: Path, outfit: str) -> str | None:
    """From one file, or from the JSON files of a folder, of which the last by name wins."""
    files = [place] if place.is_file() else sorted(place.glob("[!.]*.json"), reverse=True)
    return next(filter(None, (_read_map(path, path.stat().st_mtime_ns).get(outfit) for path in files)), None)
