"""`mvh annotate`: checking the inputs, and running the steps that remain."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import torch

from mvh_models.annotate import motion_steps, picture_steps
from mvh_models.annotate.estimation import EstimatedKeypoints
from mvh_models.annotate.labels import read_actions
from mvh_models.annotate.motion_steps import Result, Take
from mvh_models.annotate.priors import load_prior
from mvh_models.annotate.rig import read_rig
from mvh_models.annotate.settings import STEPS, AnnotateSettings, Step
from mvh_models.annotate.skeletons import KeypointFiles
from mvh_models.annotate.videos import open_recordings, shared_span
from mvh_models.annotate.workshop import Workshop
from mvh_models.body.model import load_body
from mvh_models.data import sidecar
from mvh_models.data.calibration import axis_vector, snapped_to_axis
from mvh_models.data.closeup_files import fingerprint
from mvh_models.engine.runtime import start_runtime
from mvh_models.errors import UserError
from mvh_models.io.arrays import read_value
from mvh_models.io.atomic import locked, write_json

WORK: dict[Step, Callable[[Take], Result]] = {
    "align": motion_steps.align,
    "pictures": motion_steps.pictures,
    "keypoints": motion_steps.keypoints,
    "triangulate": motion_steps.triangulated,
    "fit": motion_steps.fit,
    "masks": picture_steps.masks,
    "normals": picture_steps.normals,
    "depth": picture_steps.depth,
    "overlay": picture_steps.overlay,
}


def _digest(value: object) -> str:
    return fingerprint(value).hex()[:8]


def _inputs(take: Take) -> dict[Step, dict[str, str]]:
    """What tells whether the files that a step reads are still the same, wherever they have been moved."""
    videos = _digest([(one.name, one.path.stat().st_size) for one in take.recordings])
    source = "estimated"
    if isinstance(files := take.source, KeypointFiles):
        sizes = [path.stat().st_size for own in files.files for path in own.values()]
        source = f"{files.skeleton} files with the digest {_digest(sizes)}"
    given = {"the videos' digest": videos, "the calibration's digest": _digest([lens.entry() for lens in take.lenses])}
    return {"align": given, "keypoints": {"keypoints": source}, "fit": {"the body": take.body.name}}


def _standing(take: Take) -> list[float] | None:
    """The world axis along which the performer mostly stands, if it is also near the cameras' up or their level."""
    points = take.keypoints3d()
    whole = points[(points[:, [1, 11, 14], 3] > 0).all(1), :, :3]
    if not len(whole):
        return None
    up = torch.nn.functional.normalize((whole[:, 1] - whole[:, [11, 14]].mean(1)).median(0).values, dim=0)
    sights = torch.tensor([float(lens.pose[2, :3] @ up.numpy()) for lens in take.lenses])
    return snapped_to_axis(up).tolist() if sights.abs().median() < 0.6 else None


def _write_labels(take: Take, actions: list[tuple[int, int, str]]) -> None:
    """What an earlier command said stays, unless this one says otherwise."""
    settings, path = take.settings, take.shop.out / "labels.json"
    labels = read_value(path) if path.is_file() else {"format_version": sidecar.FORMAT_VERSION}
    if settings.up:
        labels["up"] = axis_vector(settings.up).tolist()
    elif not labels.get("up") and take.shop.is_done("triangulate"):
        labels["up"] = _standing(take)
    if settings.caption:
        labels["caption"] = settings.caption
    if actions:
        spans = ((frame, moment, span) for frame, moment in take.frames.items() for span in actions)
        labels["frames"] = {frame: {"action": name} for frame, m, (first, last, name) in spans if first <= m <= last}
    write_json(path, labels)


def _run(take: Take, step: Step, inputs: dict[str, str], actions: list[tuple[int, int, str]]) -> None:
    runtime, shop = take.runtime, take.shop
    if runtime.is_main and not shop.is_done(step):
        shop.note(step, inputs, None)
    result = WORK[step](take)
    runtime.accelerator.wait_for_everyone()
    if runtime.is_main:
        shop.note(step, inputs, result)
        if step == "triangulate":
            _write_labels(take, actions)
    runtime.accelerator.wait_for_everyone()


def annotate(settings: AnnotateSettings) -> None:
    recordings, shop = open_recordings(settings.videos), Workshop(settings)
    lenses, actions = read_rig(settings.calibration, recordings), []
    if (settings.a_pose or 0) >= shared_span(recordings, settings.offsets)[1]:
        raise UserError(f"a_pose={settings.a_pose} is beyond the end of the videos.")
    if settings.actions:
        actions = read_actions(Path(settings.actions))
    if settings.skeleton and not settings.keypoints:
        raise UserError("skeleton= describes the files of keypoints=. Give both, or neither.")
    files = KeypointFiles(settings.keypoints, recordings, settings.skeleton) if settings.keypoints else None
    body, steps = load_body("smplx" if settings.body.models else "open", settings.body.models), shop.steps()
    prior = load_prior(settings.prior) if "fit" in steps else None
    with start_runtime("fp32", patient=True) as runtime, ExitStack() as stack:
        source = files or EstimatedKeypoints(settings.estimators, recordings, shop.work / "people", runtime.device)
        take = Take(settings, runtime, shop, recordings, lenses, source, body, prior)
        inputs = _inputs(take)
        for step in STEPS:
            shop.require_unchanged(step, inputs.get(step, {}))
        runtime.accelerator.wait_for_everyone()
        if runtime.is_main:
            stack.enter_context(locked(shop.work, f"Another command is annotating {shop.out}. Wait for it to end."))
        for step in steps:
            runtime.say(f"Step {STEPS.index(step) + 1} of {len(STEPS)}: {step}")
            _run(take, step, inputs.get(step, {}), actions)
        if runtime.is_main and shop.is_done("pictures"):
            _write_labels(take, actions)
            print(f"The capture is {shop.out}. Check it with: mvh check data.root={shop.out}")
