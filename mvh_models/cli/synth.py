"""`mvh synth`."""

import time
from pathlib import Path

from mvh_models.cli.usage import list_settings
from mvh_models.config import Count, Folder, build
from mvh_models.synthetic.settings import SynthSettings

SHEET = 48
DEFAULTS = {"outfits": 100, "held_out": 10, "frames": 4, "size": 256, "a_pose": True}


class CommandSettings(SynthSettings):
    out: Folder = "outputs/people"
    """The dataset's folder. The same command continues it, also with more outfits."""
    workers: Count | None = None
    """Processes; by default one for each core."""


def describe(typed: dict[str, str]) -> str:
    return list_settings(CommandSettings, DEFAULTS)


def run(typed: dict[str, str]) -> int:
    started, command = time.monotonic(), build(CommandSettings, DEFAULTS | typed)
    settings, out = SynthSettings(**command.model_dump(exclude={"out", "workers"})), Path(command.out)

    from PIL import Image

    from mvh_models.engine.machine import usable_cores
    from mvh_models.io.atomic import atomic
    from mvh_models.synthetic.dataset import make_outfits, outfit_folders
    from mvh_models.synthetic.looks.wardrobe import open_wardrobe
    from mvh_models.synthetic.motion.recordings import open_library
    from mvh_models.synthetic.portraits import contact_sheet
    from mvh_models.synthetic.record import claim_folder

    actions = open_library(settings.motions).names
    for path in open_wardrobe(settings.wardrobe).unused if settings.wardrobe else ():
        print(f"Not used, as it is no top, bottom, shoes or hair: {path}")
    claim_folder(out, settings)
    folders = outfit_folders(out, settings)
    wanted = folders["train"] + folders["test"]
    made = make_outfits(wanted, settings, command.workers or usable_cores())
    if made or not (out / "sheet.png").is_file():
        with atomic(out / "sheet.png") as path:
            Image.fromarray(contact_sheet([int(f.name) for f in folders["train"][: 2 * SHEET : 2]], settings)).save(
                path
            )
    print(f"{len(wanted)} outfits and {len(actions)} actions; made {made} in {time.monotonic() - started:.0f} s.")
    print(f"Look at {out / 'sheet.png'}, and train with data.root={out}")
    return 0
