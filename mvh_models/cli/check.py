"""`mvh check`."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path

from mvh_models.cli.usage import list_settings
from mvh_models.config import BodySettings, Count, Folder, Settings, SourceSettings, build
from mvh_models.errors import UserError

MOST_TILES = 48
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
    from mvh_models.data.check.inspection import Inspection, find_archives, find_gaps
    from mvh_models.data.check.overlay import contact_sheet
    from mvh_models.data.discovery import open_captures
    from mvh_models.data.views import spread
    from mvh_models.io.images import to_tensor
    from mvh_models.io.outputs import Outputs, write_outputs
    from mvh_models.io.progress import progress

    bodies = {"open": load_body()} | (load_user_bodies(settings.body.models) if settings.body.models else {})
    faults = find_archives(Path(data.root))
    try:
        captures = open_captures(data.root, data.depth, data.up, data.persons)
    except UserError:
        if not faults:
            raise
        captures = []
    chosen, tiles, decoded = spread(captures, settings.outfits), [], 0
    for capture in progress(chosen, "checking", unit="outfit", leave=False):
        faults += (gaps := find_gaps(capture))
        unreadable = any(fault.kind == "file" for fault in gaps)
        for frame in () if unreadable else spread(capture.frames, max(settings.frames // len(chosen), 1)):
            inspection = Inspection(capture, frame, bodies).run()
            faults += inspection.faults
            blamed = {fault.where for fault in inspection.faults}
            # Faulty views come first, then the first few of every frame.
            tiles += [(name not in blamed, i // 4, tile) for i, (name, tile) in enumerate(inspection.tiles.items())]
            tiles = sorted(tiles, key=lambda entry: entry[:2])[:MOST_TILES]
            decoded += 1

    scope = {"outfits": len(captures), "outfits_checked": len(chosen), "frames_decoded": decoded}
    outputs: Outputs = {"report.json": scope | {"faults": [asdict(fault) for fault in faults]}}
    if tiles:
        outputs["sheet.png"] = to_tensor(contact_sheet([tile for *_, tile in tiles]))
    written = write_outputs(out, outputs)
    for fault in faults[:MOST_LINES]:
        print(f"{fault.kind:<11}{fault.where}: {fault.message}")
    kinds = ", ".join(f"{kind} {count}" for kind, count in Counter(fault.kind for fault in faults).items())
    print(f"Checked {len(chosen)} of {len(captures)} outfits and decoded {decoded} frames. Faults: {kinds or 'none'}.")
    print(*written, sep="\n")
    return 1 if faults else 0
