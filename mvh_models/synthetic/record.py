"""`synth.json`: what a folder of procedural people was made with, so that only the same people continue it."""

import hashlib
import json
from pathlib import Path

from mvh_models.config import dump
from mvh_models.errors import UserError
from mvh_models.io.arrays import reading
from mvh_models.io.atomic import write_json
from mvh_models.synthetic.dataset import VERSION
from mvh_models.synthetic.settings import SynthSettings

RECORD = "synth.json"
FREE_TO_CHANGE = ("outfits", "held_out")


def _fingerprint(folder: str) -> str:
    """Of the files' names and sizes, so that the folder may move."""
    files = sorted(path for path in Path(folder).rglob("[!.]*") if path.is_file())
    listing = [(path.relative_to(folder).as_posix(), path.stat().st_size) for path in files]
    return f"{len(files)} files, {hashlib.sha256(json.dumps(listing).encode()).hexdigest()[:12]}"


def claim_folder(out: Path, settings: SynthSettings) -> None:
    """Start `out`, or check that it was started with the same settings."""
    wanted = {key: value for key, value in dump(settings).items() if key not in FREE_TO_CHANGE}
    wanted |= {key: _fingerprint(wanted[key]) for key in ("motions", "shapes", "wardrobe") if wanted[key]}
    wanted["generator"] = VERSION
    if not (out / RECORD).is_file():
        if any(out.glob("[!.]*")):
            raise UserError(f"{out} holds other files. Choose an empty or a new out=.")
        write_json(out / RECORD, wanted)
    with reading(out / RECORD):
        stored = json.loads((out / RECORD).read_bytes())
        changes = [
            f"\n  {key} was {stored.get(key)} and is now {now}" for key, now in wanted.items() if stored.get(key) != now
        ]
    if changes:
        raise UserError(f"{out} was made with other settings:{''.join(changes)}\nRepeat them, or choose another out=.")
