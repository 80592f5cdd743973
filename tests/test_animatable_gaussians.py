import json
import shutil
from dataclasses import replace
from pathlib import Path

import imageio_ffmpeg
import numpy as np
import pytest
import roma
import torch
from helpers import settings_of
from scipy.spatial.transform import Rotation
from test_body import model_arrays
from test_motion import write_bvh

import mvh_models
from mvh_models import UserError, load_body
from mvh_models.body.model import OPEN_BODY_FILE, Body, BodyParams
from mvh_models.body.skeleton import JOINT
from mvh_models.cli import main
from mvh_models.config import BodySettings
from mvh_models.data.splits import with_frames
from mvh_models.families.animatable_gaussians import family as family_module
from mvh_models.families.animatable_gaussians.clothes import diffused_weights
from mvh_models.families.animatable_gaussians.dataset import Outfit, _cut_out
from mvh_models.families.animatable_gaussians.settings import AvatarRequest
from mvh_models.families.animatable_gaussians.skeleton import (
    Pose,
    blended,
    figure_of,
    joint_motions,
    moved,
    pose_of,
    posed_joints,
)
from mvh_models.geometry.batch import stack
from mvh_models.geometry.camera import values_at
from mvh_models.io.ply import read_gaussians
from mvh_models.metrics.scorer import ImageScorer
from mvh_models.render.gaussians import render_gaussians
from mvh_models.synthetic.motion.library import Library
from mvh_models.zoo.registry import build_family

NAME = "animatable_gaussians"
TRAIN = ["train", f"model={NAME}", "preset=test", "train.steps=1", "train.batch_size=1"]
KICK = Library().perform("kick").poses[20::3][:5]


def started(capture, **changes):
    torch.manual_seed(0)
    family = build_family(settings_of(NAME, **{f"model.{key}": value for key, value in changes.items()}).model)
    family.initialise(shots := family.training_set([capture]))
    return family, shots


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("avatar")
    assert main([*TRAIN, f"out={out}"]) == 0
    return out


@pytest.fixture
def outfit(tmp_path, people):
    return Path(shutil.copytree(people.train[0].folder, tmp_path / "my outfit"))


def test_paper_has_the_published_size():
    with torch.device("meta"):
        avatar = build_family(settings_of(NAME, "paper").model).avatar
        maps = avatar.shape(torch.zeros(1, 3, *avatar.template.shown.shape[1:]))
    sizes = [sum(p.numel() for p in part.parameters()) for part in (avatar.colour, avatar.shape, avatar.view, avatar)]
    assert sizes == [74_479_016, 74_558_616, 132_288, 223_648_936]
    assert maps.shape == (1, 8, 1024, 2048)


@pytest.mark.parametrize("name", ["open", "smpl"])
@pytest.mark.parametrize("anchor", ["smplx", "origin"])
def test_the_stored_skeleton_poses_as_the_body_does(name, anchor):
    torch.manual_seed(0)
    body = load_body() if name == "open" else Body("smpl", model_arrays(24, 10, vertices=200))
    betas, turn, shift = torch.randn(1, 10), torch.randn(1, 3), torch.randn(1, 3)
    angles = 0.3 * torch.randn(1, 63 if name == "open" else 69)
    params = body.standardised(BodyParams(name, betas, turn, angles, shift, anchor=anchor))
    figure, poses, expected = figure_of(body, betas), stack([pose_of(body, params)]), body(params)
    torch.testing.assert_close(posed_joints(poses, figure.joints)[:, :22], expected.joints[:, :22], atol=1e-4, rtol=0)
    torch.testing.assert_close(figure.weights.sum(1), torch.ones(len(figure.weights)), atol=1e-3, rtol=0)
    if name == "open":
        skin = moved(blended(joint_motions(poses, figure.joints)[0], figure.weights.T), figure.mesh.vertices.T).T
        errors = (skin - expected.vertices[0, body.faces.unique()]).norm(dim=1)
        assert errors.median() < 1e-4 and errors.max() < 0.02  # Spreading the legs and back is inexact at the hips.


def test_a_skirt_passes_smoothly_from_leg_to_leg():
    figure = figure_of(load_body(), torch.zeros(1, 10))
    line = torch.stack([torch.linspace(-0.12, 0.12, 25), torch.full((25,), -0.35), torch.full((25,), 0.12)], 1)
    weights = diffused_weights(figure, line, 0.02)
    left = weights[:, [JOINT["left_hip"], JOINT["left_knee"]]].sum(1)
    assert left[0] < 0.05 and left[-1] > 0.85 and 0 <= left.diff().min() < left.diff().max() < 0.2


def test_the_clothes_template_fills_unseen_masks_that_the_body_does_not(people):
    def bare_share(template):
        family, shots = started(people.train[0], template=template, **{"net.count": 6000, "net.lattice": 200})
        shares = []
        for camera in shots.outfit.new_cameras:
            sample = shots.outfit.held_out(shots.frames[0], camera)
            pixels = sample.view.camera.project(family.gaussians(sample.pose, sample.view.camera).means)[0]
            assert values_at(sample.view.mask.float(), pixels).mean() > 0.85
            hit = torch.zeros_like(sample.view.mask).index_put_(
                (*pixels.long().clamp(0, 79).flip(1).T,), torch.tensor(True)
            )
            shares.append((sample.view.mask & ~hit).sum() / sample.view.mask.sum())
        return sum(shares) / len(shares)

    assert bare_share("clothes") < 0.7 * bare_share("body")


def test_the_maps_hold_each_gaussian_where_it_stands(people):
    template = started(people.train[0], **{"net.count": 2000, "net.lattice": 1024})[0].avatar.template
    side, used = int(template.side), template.used
    assert 1900 < used.sum() <= 2000 and len(template.pixels[used].unique(dim=0)) == used.sum()
    rows, columns = torch.meshgrid(torch.arange(side), torch.arange(2 * side), indexing="ij")
    x, y, is_back = template.read(torch.stack([columns % side, -rows, columns >= side]).float())[:, used]
    assert torch.corrcoef(torch.stack([x, template.points[0, used]]))[0, 1] > 0.9999
    assert torch.corrcoef(torch.stack([y, template.points[1, used]]))[0, 1] > 0.9999
    assert ((template.normals[2, used] < 0) == (is_back > 0.5)).float().mean() > 0.97


def test_new_poses_are_projected_as_by_pca_of_the_position_maps(people):
    avatar = started(people.train[0], **{"net.size": 64})[0].avatar
    poses = Pose(0.2 * torch.randn(10, 55, 3), torch.randn(10, 3))
    avatar.fit_pose_space(poses)
    new = Pose(torch.stack([0.3 * torch.randn(55, 3), 3 * poses.angles[0]]), torch.zeros(2, 3))
    known, motions = (joint_motions(some.inner(), avatar.template.joints) for some in (poses, new))
    maps = torch.stack([avatar.position_map(motion).flatten() for motion in known])
    _, strengths, axes = torch.linalg.svd(maps - maps.mean(0), full_matrices=False)
    limits, axes = strengths[:4] / 3, axes[:4]
    for motion in motions:
        components = axes @ (avatar.position_map(motion).flatten() - maps.mean(0))
        expected = maps.mean(0) + components.clamp(-limits, limits) @ axes
        found = avatar.position_map(avatar.pose_space(motion, 1)).flatten()
        torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)
    assert (components.abs() > limits).any()


def test_the_look_follows_the_pose_and_the_view_but_not_the_place(people):
    family, shots = started(people.train[0], **{"net.light": False, "net.size": 32})
    for name, parameter in family.named_parameters():
        if "bands.weight" in name or "direct" in name:
            parameter.data.normal_(0, 0.3)
    sample = shots.outfit.held_out(shots.frames[0], "cam_03")
    pose, camera = sample.pose, sample.view.camera
    world = torch.eye(4)
    world[:3, :3], world[:3, 3] = roma.rotvec_to_rotmat(turn := torch.tensor([1.0, 2, -0.5])), torch.ones(3)
    angles = torch.cat([roma.rotvec_composition([turn, pose.angles[0]])[None], pose.angles[1:]])
    elsewhere = Pose(angles, world[:3, :3] @ pose.pelvis + 1)
    along = replace(camera, world_to_camera=camera.world_to_camera @ world.inverse())
    here, there = family.gaussians(pose, camera, None), family.gaussians(elsewhere, along, None)
    assert (render_gaussians(here, camera).image - render_gaussians(there, along).image).abs().max() < 0.01
    bent, aside = family.gaussians(Pose(-pose.angles, pose.pelvis), camera, None), family.gaussians(pose, along, None)
    assert not torch.allclose(bent.scales, here.scales) and torch.equal(aside.scales, here.scales)
    assert not torch.allclose(aside.colours, here.colours)


def test_held_out_cameras_and_frames_are_scored_and_never_trained_on(people):
    frames = [f"{number:04d}" for number in range(25, 1501, 25)]
    outfit = Outfit(with_frames(people.train[0], [*frames[:2]] * 4), settings_of(NAME).model, BodySettings())
    outfit.frames, outfit.new_frames = frames[:48], frames[48:]
    pairs = outfit.scored(96)
    assert len(set(pairs)) == 96 and sum(frame in outfit.new_frames for frame, _ in pairs) == 48
    assert {camera for _, camera in pairs} == {"cam_03", "cam_07", "cam_11", "cam_15"}
    family, shots = started(people.train[0])
    drawn = [shots.draw(index, np.random.default_rng(0), "fit")[0].split("/") for index in range(len(shots))]
    assert len(drawn) == 12 and {frame for _, frame, _ in drawn} == {"0025"}
    cases = family.cases(people.train, settings_of(NAME).eval, 99)
    assert len(cases) == 8 and not {case.name.split("/")[2] for case in cases} & {camera for *_, camera in drawn}


def test_a_shrunk_cut_out_keeps_its_geometry_and_spares_the_outline(people):
    view = people.train[0].view("0025", "cam_00")
    layers, camera = _cut_out(view, 32, border=1)
    index = view.mask.flatten().nonzero()[:, 0]
    points = view.camera.unproject(view.camera.pixel_centres(index), torch.ones(len(index)))
    mask = torch.from_numpy(layers[..., 3]).flatten().float()
    middle = mask @ camera.pixel_centres(torch.arange(len(mask))) / mask.sum()
    assert max(layers.shape[:2]) == 32 and (camera.project(points)[0].mean(0) - middle).abs().max() < 0.05
    assert layers[..., 4][(layers[..., 3] > 64) & (layers[..., 3] < 192)].max() < 64 and layers[..., 4].max() == 255


def test_it_learns_new_views_and_poses_and_less_well_from_perturbed_fits(people):
    def scores(noise):
        changes = {"net.count": 1500, "net.lattice": 99, "size": 80, "epsilon": 1e-12, "fit_noise": noise}
        family, shots = started(people.train[0], **changes)
        optimizer, rng = family.stages(24)[0].optimizers()["main"], np.random.default_rng(0)
        for step in range(24):
            optimizer.zero_grad()
            sum(family.loss(stack([shots.draw(5 * step % 12, rng, "fit")[1]]), step).terms.values()).backward()
            optimizer.step()
        cases = family.cases(people.train, settings_of(NAME).eval, 4)
        rows = [family.evaluate(case.load(), ImageScorer(lpips=False)).scores for case in cases]
        return np.mean([[row[key] for key in row if key.endswith("psnr_box")] for row in rows], 1).reshape(2, 2).mean(0)

    true, perturbed = scores(0), scores(6)
    assert (true > [21, 20]).all() and (perturbed < true - 1).all()


def test_the_perceptual_loss_reaches_the_avatar_or_says_what_to_fetch(people, monkeypatch):
    monkeypatch.setattr("mvh_models.metrics.lpips.BACKBONE", "absent/backbone")
    with pytest.raises(UserError, match=r"mvh download lpips.*model\.perceptual=0"):
        started(people.train[0], perceptual=0.1)
    monkeypatch.setattr(family_module, "_lpips", lambda device: lambda ours, true: (ours - true).abs().mean((1, 2, 3)))
    family, shots = started(people.train[0], perceptual=0.1)
    terms = family.loss(stack([shots.draw(0, np.random.default_rng(0), "fit")[1]]), 0).terms
    terms["perceptual"].backward()
    assert 0 < terms["perceptual"] <= 0.1 * terms["picture"] and family.avatar.direct["colour"].grad.any()


def test_bvh_amass_and_smpl_files_of_one_motion_give_one_video(run, tmp_path):
    z_up = KICK.copy()
    z_up[:, 0] = (Rotation.from_euler("xz", [90, 70], degrees=True) * Rotation.from_rotvec(KICK[:, 0])).as_rotvec()
    poses = np.pad(z_up.reshape(5, -1), ((0, 0), (0, 90)))
    np.savez(tmp_path / "amass.npz", poses=poses, trans=np.ones((5, 3)), mocap_framerate=25.0, gender="female")
    (tmp_path / "smpl.JSON").write_text(json.dumps({"poses": poses[:, :72].tolist(), "fps": 25}))
    write_bvh(tmp_path / "take.bvh", KICK)
    model = mvh_models.load(run)
    requests = [AvatarRequest(motion=str(path), size=64, fps=25) for path in sorted(tmp_path.iterdir())]
    first, *others = (np.stack([*model.predict(request)["avatar.mp4"].frames]).astype(int) for request in requests)
    assert len(first) == 5 and np.abs(first[0] - first[-1]).mean() > 0.3
    assert all(np.abs(other - first).mean() < 0.05 for other in others)
    shown = (first != first[0, 0, 0]).any(-1)
    assert shown.any(2).mean() > 0.6 and not shown[:, :, [0, -1]].any()


def test_an_smplx_avatar_is_driven_without_the_body_files_or_the_capture(mvh, outfit, tmp_path):
    for path in outfit.glob("smplx_params_new/*.npz"):
        np.savez(path, **{key: value for key, value in np.load(path).items() if key != "body_model"})
    words = [*TRAIN, f"data.root={outfit}", "out=run"]
    assert "SMPLX_NEUTRAL" in mvh(*words, status=2)
    (models := tmp_path / "models").mkdir()
    shutil.copy(OPEN_BODY_FILE, models / "SMPLX_NEUTRAL.npz")
    mvh(*words, f"body.models={models}")
    assert "new_pose_psnr_box" in mvh("evaluate", "checkpoint=run")
    for folder in (models, outfit):
        shutil.rmtree(folder)
    mvh("infer", "checkpoint=run", "action=wave", "start=0.5", "seconds=1", "fps=5", "size=48", "out=made")
    assert imageio_ffmpeg.count_frames_and_secs("made/avatar.mp4")[0] == 5
    assert 1.3 < np.ptp(read_gaussians("made/gaussians.ply").means[:, 2].numpy()) < 2.3


def test_init_keeps_the_template(mvh, run):
    mvh(*TRAIN, f"init={run}", "model.template=clothes", "out=more")
    assert torch.equal(*(mvh_models.load(name).avatar.template.points for name in (run, "more")))


def test_bad_motions_are_refused(mvh, run, tmp_path):
    (tmp_path / "dance.fbx").write_text("")
    (tmp_path / "empty.bvh").write_text("")
    np.savez("still.npz", poses=np.zeros((3, 72)), fps=0)
    refusals = {
        "motion=dance.fbx": ".bvh, .npz",
        "motion=empty.bvh": "empty.bvh",
        "motion=still.npz": "frame rate",
        "motion=absent.bvh": "there is no absent.bvh",
        "action=fly": "Choose from",
        "start=99": "the motion lasts",
        "seconds=9999": "600",
    }
    for word, message in refusals.items():
        assert message in mvh("infer", f"checkpoint={run}", word, status=2)
    assert not Path("outputs").exists()


def test_captures_that_cannot_make_an_avatar_are_refused(mvh, rig, outfit):
    assert "fitted body" in mvh(*TRAIN, f"data.root={rig}", "out=a", status=2)
    assert "no camera to train on" in mvh(*TRAIN, "model.hold_out=1", status=2)
    words = [*TRAIN, f"data.root={outfit}", "model.template=clothes"]
    assert "model.template=body" in mvh(*words, "model.cameras=2", "out=b", status=2)
    fit = dict(np.load(path := outfit / "smplx_params_new/0025.npz"))
    np.savez(path, **fit | {"transl": fit["transl"] * np.nan})
    assert "No training frame can be posed" in mvh(*words, "out=c", status=2)
    assert "1 of the training frames are left out" in mvh(*words[:-1], "model.new_poses=0", "out=d")
    np.savez(path, **fit | {"transl": fit["transl"] + [0.9, 0, 0]})
    assert "lie outside the masks" in mvh(*words, "out=e", status=2)
    np.savez(path, **fit | {"transl": fit["transl"] * 1000})
    assert "lie outside the masks" in mvh(*words[:-1], "out=f", status=2)
