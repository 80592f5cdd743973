"""Bake what procedural people need besides the open body: phenotypes, faces, expressions and keypoints.

pip install -e ".[bake]" && python -m scripts.bake_traits
"""

from pathlib import Path

import anny
import numpy as np
import torch
from PIL import Image
from scipy.spatial import KDTree

from mvh_models.body.model import OPEN_BODY_FILE, load_body
from mvh_models.body.skeleton import JOINT
from mvh_models.synthetic.traits import EXPRESSIONS, PHENOTYPES, TRAITS_FILE, phenotype_terms
from scripts import bake_open_body as open_body

DATA = Path(anny.__file__).parent / "data"
FEATURES = {
    "nose": "nose-scale-horiz-incr nose-scale-vert-incr nose-scale-depth-incr nose-hump-incr nose-point-up",
    "mouth": "mouth-scale-horiz-incr mouth-lowerlip-volume-incr mouth-upperlip-volume-incr mouth-trans-up",
    "chin": "chin-width-incr chin-height-incr chin-prominent-incr chin-bones-incr",
    "head": "head-fat-incr head-oval head-square head-round head-scale-horiz-incr",
    "eyes": "?-eye-height2-incr ?-eye-corner1-up ?-eye-epicanthus-in",
    "cheek": "?-cheek-bones-incr ?-cheek-volume-incr",
    "ears": "?-ear-scale-incr ?-ear-wing-incr",
    "eyebrows": "eyebrows-trans-up eyebrows-angle-up",
}
FACE_UNITS = {
    "smile": {"mouthSmile*": 1, "cheekSquint*": 0.4},
    "open": {"jawOpen": 0.45},
    "frown": {"browDown*": 1, "mouthFrown*": 0.6},
    "surprise": {"browInnerUp": 0.8, "browOuterUp*": 0.8, "eyeWide*": 0.8},
    "squint": {"eyeSquint*": 0.7, "noseSneer*": 0.3},
    "pucker": {"mouthPucker": 0.8},
}
BODY_25 = (
    "nose,left_shoulder right_shoulder,right_shoulder,right_elbow,right_wrist,left_shoulder,left_elbow,left_wrist,"
    "left_hip right_hip,right_hip,right_knee,right_ankle,left_hip,left_knee,left_ankle,right_eye,left_eye,right_ear,"
    "left_ear,left_big_toe,left_small_toe,left_heel,right_big_toe,right_small_toe,right_heel"
)
LANDMARKS = 512


def target(pattern: str, count: int) -> np.ndarray:
    """The sum of MakeHuman's morph targets that match, in metres."""
    offsets = np.zeros((count, 3))
    paths = sorted(DATA.glob(pattern))
    assert paths, pattern
    for path in paths:
        rows = np.loadtxt(path, ndmin=2)
        offsets[rows[:, 0].astype(int)] += rows[:, 1:] / 10
    return offsets


def marks(points: np.ndarray, groups: dict[str, np.ndarray]) -> np.ndarray:
    stored = np.load(OPEN_BODY_FILE)
    picture = np.asarray(Image.open(DATA / "mpfb2/textures/mpfb_lips.jpg").convert("L")) / 255
    u, v = stored["uv"][stored["f_uv"].ravel()].T.clip(0, 0.9999)
    lips = np.zeros(len(points))
    lips[stored["f"].ravel()] = picture[(-v * len(picture)).astype(int) - 1, (u * len(picture)).astype(int)]
    lashes = np.unique(np.concatenate([faces for name, faces in groups.items() if "eyelashes" in name]))
    return np.stack([lips, (1.5 - KDTree(points[lashes]).query(points)[0] / 0.0015).clip(0, 1)], -1)


def landmarks(points: np.ndarray, skin: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Farthest-point sampling among vertices that face outwards, with distances on the head and hands tripled."""
    bone = weights[skin].argmax(1)
    fine = (bone == JOINT["head"]) | (bone >= JOINT["left_wrist"])
    in_head = np.linalg.norm((points[skin] - [0, 0.3, 0.08]) / [0.055, 0.08, 0.052], axis=1) < 1
    scale, nearest, chosen = np.where(fine, 3.0, 1.0) * ~in_head, np.full(len(skin), 10.0), []
    for _ in range(LANDMARKS):
        chosen.append(skin[(nearest * scale).argmax()])
        nearest = np.minimum(nearest, np.linalg.norm(points[skin] - points[chosen[-1]], axis=1))
    return np.array(chosen, np.int32)


def main() -> None:
    model = anny.Anny(topology="anny-full", phenotypes="all", skinning_method="lbs").float()
    body, groups, phenotypes = load_body(), open_body.base_mesh_groups(), open_body.sample_phenotypes()
    points, weights, count = body.template.numpy(), open_body.skinning_weights(model), len(body.template)
    vertices, joints = open_body.shape_adults(model, phenotypes)
    adults = np.stack([open_body.to_t_pose(*adult, weights)[0] for adult in zip(vertices, joints, strict=True)])
    skin = np.unique(groups["body"])
    basis = body.shape_basis.numpy()[skin].reshape(3 * len(skin), -1)
    betas = np.linalg.lstsq(basis, (adults - points)[:, skin].reshape(len(adults), -1).T)[0].T
    terms = phenotype_terms(np.stack([phenotypes[name] for name in PHENOTYPES], -1))

    features = np.stack(
        [target(f"mpfb2/targets/{part}/{n}.target.gz", count) for part in FEATURES for n in FEATURES[part].split()]
    )
    expressions = np.zeros((len(EXPRESSIONS), count, 3))
    for index, name in enumerate(EXPRESSIONS):
        for unit, amount in FACE_UNITS[name].items():
            expressions[index] += amount * target(f"faceunits*/**/{unit}.target", count)
    head = np.flatnonzero(features.any((0, 2)) | expressions.any((0, 2)))
    coco = torch.load(DATA / "keypoints/coco.pth", weights_only=True)
    np.savez_compressed(
        TRAITS_FILE,
        shape_from_phenotype=np.linalg.lstsq(terms, betas)[0].astype(np.float32),
        head=head.astype(np.int32),
        features=features[:, head].astype(np.float16),
        expressions=expressions[:, head].astype(np.float16),
        marks=marks(points, groups).astype(np.float16),
        skin_faces=groups["body"].astype(np.uint16),
        eye_faces=np.concatenate([groups[f"helper-{side}-eye"] for side in "lr"]),
        teeth_faces=np.concatenate([groups[f"helper-{jaw}-teeth"] for jaw in ("upper", "lower")]),
        keypoints=np.array([np.mean([coco[n].numpy() for n in names.split()], 0) for names in BODY_25.split(",")], "f"),
        landmarks=landmarks(points, skin, weights),
        a_to_t_pose=open_body.t_pose_rotations(joints.mean(0)).astype(np.float32),
    )
    print(f"{TRAITS_FILE}: {TRAITS_FILE.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
