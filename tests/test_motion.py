import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation
from smplx.lbs import batch_rigid_transform, batch_rodrigues

import mvh_models as mvh
from mvh_models.body.retarget import read_bvh_clip
from mvh_models.body.skeleton import JOINT, PARENTS
from mvh_models.data.pose_files import read_pose_file
from mvh_models.errors import UserError
from mvh_models.synthetic.motion.library import Library
from mvh_models.synthetic.motion.mixture import mixture_shares
from mvh_models.synthetic.pieces import skinned
from mvh_models.synthetic.session import plan_session
from mvh_models.synthetic.settings import SynthSettings
from mvh_models.synthetic.staging import stage

MOCAP = Path(__file__).parents[2] / "shared/data/mocap"
LIBRARY = Library()
NAMES = (
    "Hips LeftUpLeg RightUpLeg Spine LeftLeg RightLeg Spine1 LeftFoot RightFoot Spine2 LeftToe RightToe Neck "
    "LeftShoulder RightShoulder Head LeftArm RightArm LeftForeArm RightForeArm LeftHand RightHand"
)


@pytest.fixture(scope="module")
def person():
    return plan_session(2, SynthSettings()).person


def rest_joints():
    return (mvh.load_body().joint_regressor @ mvh.load_body().template)[:22]


def joints_of(poses):
    rotations = batch_rodrigues(torch.tensor(poses).float().reshape(-1, 3)).view(-1, 22, 3, 3)
    return batch_rigid_transform(rotations, rest_joints().expand(len(poses), -1, -1), torch.tensor(PARENTS[:22]))[0]


def test_every_action_moves_smoothly_on_the_floor(person):
    assert len(LIBRARY.names) >= 25
    solid = [piece for piece in person.pieces if piece.role == "solid"]
    for name in LIBRARY.names:
        performance = LIBRARY.perform(name, rng := np.random.default_rng(0))
        take = stage(person, performance, rng)
        for frame in (0, len(take.joints) // 2):
            lowest = max(skinned(p.points, p.weights, take.transforms[frame])[:, 2].max() for p in solid)
            assert lowest == pytest.approx(-performance.hops[frame], abs=1e-4), name
        assert np.linalg.norm(np.diff(take.keypoints, axis=0), axis=-1).max() < 0.6, name
        assert np.abs(take.joints[..., :2]).max() < 1.3, name


@pytest.mark.parametrize(
    ("action", "joint", "lowest"),
    [
        ("sit_on_floor", "pelvis", 0.25),
        ("kneel", "left_knee", 0.1),
        ("lie_down", "head", 0.25),
        ("pick_up", "head", 1.1),
    ],
)
def test_low_actions_get_low(person, action, joint, lowest):
    heights = -stage(person, LIBRARY.perform(action), np.random.default_rng(0)).joints[:, JOINT[joint], 2]
    assert heights.min() < lowest < heights[0]


def test_the_a_pose_turn_goes_once_round(person):
    joints = stage(person, LIBRARY.perform("a_pose_turn"), np.random.default_rng(0), heading=0).joints
    x, y, _ = (joints[:, JOINT["left_hip"]] - joints[:, JOINT["right_hip"]]).T
    assert np.degrees(np.ptp(np.unwrap(np.arctan2(y, x)))) == pytest.approx(360, abs=1)


def test_performers_differ_and_use_both_sides():
    waves = [joints_of(LIBRARY.perform("wave", np.random.default_rng(seed)).poses) for seed in range(10)]
    raised = {int(joints[:, [JOINT["left_wrist"], JOINT["right_wrist"]], 1].amax(0).argmax()) for joints in waves}
    assert raised == {0, 1} and len({len(joints) for joints in waves}) > 5


def test_rare_and_bent_poses_are_favoured():
    rng = np.random.default_rng(0)
    shares = mixture_shares(np.vstack([rng.normal(0, 0.01, (90, 4)), rng.normal(3, 0.01, (10, 4))]))
    assert shares[-1] <= 0.1 + 1e-6
    assert LIBRARY.appeal["kneel"].mean() > 2 * LIBRARY.appeal["stand"].mean()
    sitting = LIBRARY.perform("sit_down")
    assert np.mean([LIBRARY.moments(sitting, rng, 1)[0] for _ in range(200)]) > 0.52 * len(sitting.poses)


def write_bvh(path, poses, twisted=False, world=None, prefix=""):
    """In centimetres. `twisted` gives every joint arbitrary axes, so that the zero pose is no pose at all."""
    world = world or Rotation.identity()
    axes = Rotation.random(22, rng=0) if twisted else Rotation.concatenate([world.inv()] * 22)
    rest, order, lines = rest_joints().numpy() * 100, [], ["HIERARCHY"]

    def add(joint):
        parent = PARENTS[joint]
        offset = axes[parent].inv().apply(rest[joint] - rest[parent]) if joint else np.zeros(3)
        lines.extend(
            [
                f"{'JOINT' if joint else 'ROOT'} {prefix}{NAMES.split()[joint]}",
                "{",
                "OFFSET " + " ".join(map(str, offset)),
            ]
        )
        lines.append(
            ("CHANNELS 3" if joint else "CHANNELS 6 Xposition Yposition Zposition") + " Zrotation Xrotation Yrotation"
        )
        order.append(joint)
        for child in (child for child in range(22) if PARENTS[child] == joint):
            add(child)
        lines.extend(["}"] if joint in PARENTS[:22] else ["End Site", "{", "OFFSET 0 1 0", "}", "}"])

    add(0)
    lines += ["MOTION", f"Frames: {len(poses)}", "Frame Time: 0.04"]
    for pose in poses:
        turns = [(axes[PARENTS[j]].inv() if j else world) * Rotation.from_rotvec(pose[j]) * axes[j] for j in order]
        values = [*world.apply([0, 90, 0]), *Rotation.concatenate(turns).as_euler("ZXY", degrees=True).ravel()]
        lines.append("\t".join(map(str, values)))
    path.write_text("\r\n".join(lines), encoding="utf-8-sig")
    return path


@pytest.mark.parametrize(
    ("options", "tolerance"),
    [
        ({}, 1e-3),
        ({"prefix": "mixamorig:"}, 1e-3),
        ({"world": Rotation.from_euler("x", 90, True)}, 1e-3),
        ({"twisted": True}, 0.04),
    ],
)
def test_bvh_motion_comes_back(tmp_path, options, tolerance):
    poses = LIBRARY.perform("pick_up").poses[::4]
    clip = read_bvh_clip(write_bvh(tmp_path / "a.bvh", poses, **options))
    assert (joints_of(clip.poses) - joints_of(poses)).norm(dim=-1).mean() < tolerance
    assert clip.fps == 25 and clip.pelvis[0, 1] == pytest.approx(0.885, abs=0.01)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("LeftHand", "Paw", "LeftHand"), ("Frame Time", "Time", "Frame Time"), ("0.04", "0.04 1", "whole frames")],
)
def test_a_broken_bvh_is_named(tmp_path, old, new, message):
    path = write_bvh(tmp_path / "a.bvh", LIBRARY.perform("bow").poses[:2])
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(UserError, match=f"a.bvh.*{message}"):
        read_bvh_clip(path)


@pytest.mark.skipif(not MOCAP.is_dir(), reason="the motion capture samples are not here")
def test_real_bvh_files_match_their_independent_conversions():
    for path in MOCAP.glob("bvh/*.bvh"):
        ours, theirs = (
            read_bvh_clip(path).resampled(30),
            read_pose_file(next(MOCAP.glob(f"clips/*{path.stem}.npz"))).clip(),
        )
        assert (joints_of(ours.poses[:170]) - joints_of(theirs.poses[:170])).norm(dim=-1).mean() < 0.06


POSES = np.random.default_rng(0).normal(0, 0.3, (3, 22, 3)).astype(np.float32)
POSES[:, 0] *= 0.3
ROOT, BODY = POSES[:, 0], POSES[:, 1:].reshape(3, 63)


def padded(joints):
    return np.pad(POSES, ((0, 0), (0, joints - 22), (0, 0)))


def matrices(values):
    return Rotation.from_rotvec(values.reshape(-1, 3)).as_matrix().reshape(*values.shape, 3)


def turned(angle):
    return (Rotation.from_euler("x", angle, True) * Rotation.from_rotvec(ROOT)).as_rotvec()


FILES = {
    "plain.npz": {"global_orient": ROOT, "body_pose": BODY},
    "one.npz": {"global_orient": ROOT[0], "body_pose": BODY[0], "transl": np.zeros(3), "betas": np.zeros(10)},
    "camera.npz": {"global_orient": turned(180), "body_pose": BODY},
    "amass.npz": {
        "poses": np.c_[turned(90), padded(52)[:, 1:].reshape(3, -1)],
        "trans": ROOT,
        "mocap_framerate": 120,
        "gender": "male",
    },
    "amass_x.npz": {
        "root_orient": turned(90),
        "pose_body": BODY,
        "pose_hand": np.zeros((3, 90)),
        "mocap_frame_rate": 120,
    },
    "bare.npy": padded(24).reshape(3, 72),
    "matrices.npy": matrices(padded(24)),
    "vibe.pkl": {"pose": padded(24).reshape(3, 72), "betas": np.zeros((3, 10))},
    "mvhumannet.pkl": {
        "global_orient": torch.tensor(matrices(turned(-90)[:1, None])),
        "body_pose": torch.tensor(matrices(padded(24)[:1, 1:])),
        "transl": None,
    },
    "mvhumannet.json": [
        {"id": 0, "Rh": turned(-90)[:1].tolist(), "Th": [[0, 0, 0]], "poses": [[0] * 3 + BODY[0].tolist() + [0] * 21]}
    ],
    "easymocap.json": [{"id": 0, "Rh": turned(90)[:1].tolist(), "poses": [[0] * 3 + BODY[0].tolist() + [0] * 21]}],
    "frames.json": [{"pose": frame.ravel().tolist()} for frame in padded(24)],
}


def write_poses(path, content):
    if path.suffix == ".npz":
        np.savez(path, **content)
    elif path.suffix == ".npy":
        np.save(path, content)
    else:
        path.write_bytes(pickle.dumps(content) if path.suffix == ".pkl" else json.dumps(content).encode())
    return path


@pytest.mark.parametrize("name", FILES)
def test_every_kind_of_smpl_file_gives_the_same_pose(tmp_path, name):
    poses = read_pose_file(write_poses(tmp_path / name, FILES[name])).clip().poses
    assert len(poses) == (1 if name.startswith(("one", "mvhumannet", "easymocap")) else 3)
    np.testing.assert_allclose(poses, POSES[: len(poses)], atol=1e-4)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.npz", {"intrinsic": np.eye(3)}, "no SMPL parameters"),
        ("a.npy", np.zeros((4, 70)), "shape"),
        ("a.npy", np.full(72, 45.0), "radians"),
        ("a.npy", np.full(72, np.nan), "finite"),
        ("a.json", [{"id": 0, "poses": [0] * 72}, {"id": 1, "poses": [0] * 72}], "2 people"),
        ("a.pkl", {"poses": Path("x")}, "a.pkl"),
        ("a.txt", [], "ends in"),
    ],
)
def test_other_files_are_refused_with_the_cause(tmp_path, name, content, message):
    with pytest.raises(UserError, match=message):
        read_pose_file(write_poses(tmp_path / name, content))
