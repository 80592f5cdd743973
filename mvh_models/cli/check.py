"""`mvh check`."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path

from mvh_models.cli.usage import list_settings
from mvh_models.config import BodySettings, Count, Folder, Settings, SourceSettings, build
from mvh_models.errors import UserError

MOST_LINES = 40


class CheckSettings(Settings):
    data: SourceSettings = SourceSettings()
    body: BodySettings = BodySettings()
    outfits: Count = 20
    """Most outfits to inspect, spread evenly."""
    frames: Count = 20
    """Most frames to decode in all, spread evenly; at least one per outfit."""
    out: Folder | None = None
    """The report's folder; by default under outputs/. Earlier results are moved aside, never overwritten."""


def describe(typed: dict[str, str]) -> str:
    return list_settings(CheckSettings)


def run(typed: dict[str, str]) -> int:
    settings = build(CheckSettings, typed)
    if (data := settings.data).root is None:
        raise UserError("Say what to check with data.root=FOLDER.")
    out = Path(settings.out or Path("outputs", "check", Path(data.root).name))

    from mvh_models.body.model import load_body, load_user_bodies
    from mvh_models.data.check.inspection import find_archives
    from mvh_models.data.check.overlay import contact_sheet
    from mvh_models.data.check.survey import survey
    from mvh_models.data.discovery import open_source
    from mvh_models.io.images import to_tensor
    from mvh_models.io.outputs import Outputs, write_outputs

    bodies = {"open": load_body()} | (load_user_bodies(settings.body.models) if settings.body.models else {})
    faults = find_archives(Path(data.root))
    try:
        captures = open_source(data)
    except UserError:
        if not faults:
            raise
        captures = []
    found = survey(captures, bodies, settings.outfits, settings.frames)
    faults += found.faults

    scope = {"outfits": len(captures), "outfits_checked": found.outfits, "frames_decoded": found.frames}
    outputs: Outputs = {"report.json": scope | {"faults": [asdict(fault) for fault in faults]}}
    if found.tiles:
        outputs["sheet.png"] = to_tensor(contact_sheet(found.tiles))
    written = write_outputs(out, outputs)
    for fault in faults[:MOST_LINES]:
        print(f"{fault.kind:<11}{fault.where}: {fault.message}")
    kinds = ", ".join(f"{kind} {count}" for kind, count in Counter(fault.kind for fault in faults).items())
    checked = f"Checked {found.outfits} of {len(captures)} outfits and decoded {found.frames} frames."
    print(f"{checked} Faults: {kinds or 'none'}.")
    print(*written, sep="\n")
    return 1 if faults else 0
