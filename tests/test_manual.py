"""The manual's commands, page by page and in order, at the smallest sizes."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, write_easymocap
from PIL import Image

from mvh_models.data.fits import fit_arrays
from mvh_models.io.atomic import write_json
from mvh_models.io.outputs import Arrays, write_outputs
from mvh_models.zoo.registry import FAMILIES

PAGES = ["README.md", *(f"docs/{path.name}" for path in sorted(ROOT.glob("docs/*.md")))]
OUT_OF_REACH = re.compile(
    r"^(calibrate|annotate|download|view|study|doctor) |sd15|sd21|_512_dpt|lara_objects|\.pkl|push=|fid=|format=|--help"
    r"|body\.models|SURREAL|AMASS|my_mocap|predictions=|SETTINGS|my_capture|frames=all"
    r"|\.bvh|MPHB|instances_|labels\.csv|all_sqe|=RUN|detr_resnet50|model=landmarks input|init=landmarks"
)
"""They need downloads, licensed files, videos or a user; tests of their own run them. Here their keys are checked."""
SMALLEST = {
    "train": {"preset": "test", "train.steps": "2"},
    "prepare": {"preset": "test"},
    "evaluate": {"eval.samples": "1", "eval.lpips": "false"},
    "synth": {"outfits": "2", "held_out": "1", "frames": "1", "size": "48", "clips": "0", "rig": "ring"},
    "depth": {"surfels.size": "16", "surfels.count": "100", "surfels.steps": "1"},
    "check": {"frames": "1"},
    "infer": {
        "size": "64",
        "video_frames": "2",
        "steps": "1",
        "count": "2",
        "seconds": "0.1",
        "texture_size": "256",
        "mesh_cell": "0.05",
    },
}


def commands_of(page):
    blocks = re.findall(r"```bash\n(.*?)```", (ROOT / page).read_text().replace("\\\n", " "), re.DOTALL)
    for line in "".join(blocks).splitlines():
        if found := re.search(r"\b(?:mvh (\w+)|(train|infer)\.py)(.*)", line):
            words = shlex.split(found[3].removesuffix("'").replace("[key=value ...]", ""), comments=True)
            yield found[1] or found[2], words


@pytest.fixture
def users_files(tmp_path, people):
    """Whatever the manual's examples call the reader's own."""
    capture, frame = people.train[0], people.train[0].frames[0]
    shutil.copytree(capture.folder.parents[2], tmp_path / "DATA", ignore=shutil.ignore_patterns("10000[3-9]", ".*"))
    rig = write_easymocap(tmp_path / "my_rig", capture, ("cam_00", "cam_02", "cam_08", "cam_12"), 11, "cam{:02d}")
    (tmp_path / "CAPTURE").symlink_to(rig)
    (tmp_path / "MVHumanNet").symlink_to(capture.folder)
    for name in ("MVHumanNet++", "HuMMan"):
        (tmp_path / name).symlink_to(tmp_path / "DATA")
    for number in range(8):
        found = capture.keypoints2d(capture.frames[number % 2], capture.cameras[0]).flatten().tolist()
        write_json(tmp_path / f"OPENPOSE_FOLDER/{number}.json", {"people": [{"pose_keypoints_2d": found}]})
    write_outputs(tmp_path, {"pose.npz": Arrays(fit_arrays(capture.body(frame), 0, "-z"))})
    for number, name in enumerate(("folder_of_photos/a.png", "folder_of_photos/b.png", "renders/a.png", "person.png")):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        view = capture.view(frame, capture.cameras[number])
        Image.fromarray(np.where(view.person()[..., None], view.pixels, np.uint8(255))).save(tmp_path / name)
    (tmp_path / "photos").symlink_to(tmp_path / "folder_of_photos")
    Image.new("RGB", (1000, 1000), "tan").save(tmp_path / "me.jpg")


@pytest.mark.parametrize("page", [page for page in PAGES if any(commands_of(page))])
def test_its_commands_run(page, mvh, users_files, finished_run):
    for command, words in commands_of(page):
        typed = dict(word.split("=", 1) for word in words if "=" in word)
        source = typed.get("checkpoint", typed.get("init", ""))
        if source.startswith("runs/eva") and not Path(source).exists():
            shutil.copytree(finished_run, source)
        model = typed.get("model") or {"lara_objects": "lara", "runs/avatar": "animatable_gaussians"}.get(source)
        model = model if model in FAMILIES else None
        listed = mvh(command, *[f"model={model}"] * bool(model and command in ("train", "infer")), "--help")
        keys = set(re.findall(r"^  ([\w.]+)=", listed, re.MULTILINE))
        if OUT_OF_REACH.search(" ".join([command, *words])):
            if command not in ("study", "download") and (model or command not in ("train", "infer")):
                assert set(typed) <= keys | {"model"}, (command, words)
            continue
        small = {key: value for key, value in SMALLEST.get(command, {}).items() if key in keys or command == "prepare"}
        small |= {"model.start": "auto"} if model == "surfels" else {}  # Its test preset needs a body fit.
        assert mvh(command, *(f"{key}={value}" for key, value in (typed | small).items()))


@pytest.mark.parametrize("page", PAGES)
def test_its_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", (ROOT / page).read_text()):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
