"""Bake Anny's CC0 data into the SMPL-X-format file that ships in the package.

    pip install -e ".[bake]" && python scripts/bake_open_body.py

Anny keeps about 800 MB under ANNY_CACHE_DIR.
"""

from pathlib import Path
from typing import Any

import anny
import numpy as np
import torch
from scipy.spatial.transform import Rotation

from mvh_models.body.model import OPEN_BODY_FILE
from mvh_models.body.skeleton import FINGERS, JOINT, PARENTS

ADULTS = 400
SHAPES = 32
SMPLX_PELVIS = np.array([0.0, -0.35, 0.01])
Z_UP_TO_Y_UP = np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])
CENTRE_BONES = {"pelvis": "root", "spine1": "spine04", "spine2": "spine02", "spine3": "spine01"}
CENTRE_BONES |= {"neck": "neck01", "head": "head"}
SIDE_BONES = {"hip": "upperleg01", "knee": "lowerleg01", "ankle": "foot", "foot": "toe3-1", "collar": "clavicle"}
SIDE_BONES |= {"shoulder": "upperarm01", "elbow": "lowerarm01", "wrist": "wrist", "eye": "eye"}
SIDE_BONES |= {f"{f}{i}": f"finger{n}-{i}" for f, n in zip(FINGERS, (2, 3, 5, 4, 1), strict=True) for i in (1, 2, 3)}
BONES = CENTRE_BONES | {
    f"{side}_{joint}": f"{bone}.{side[0].upper()}" for side in ("left", "right") for joint, bone in SIDE_BONES.items()
}


def sample_phenotypes() -> dict[str, np.ndarray]:
    """Anny's ages 0.77 to 0.87 are 18 to 75 years."""
    rng = np.random.default_rng(0)
    origins = rng.dirichlet([0.6] * 3, ADULTS).T
    phenotypes = {name: rng.beta(3, 3, ADULTS) for name in ("muscle", "proportions", "cupsize", "firmness")}
    phenotypes |= dict(zip(("african", "asian", "caucasian"), origins, strict=True))
    phenotypes |= {"gender": rng.beta(0.3, 0.3, ADULTS), "age": rng.uniform(0.77, 0.87, ADULTS)}
    return phenotypes | {"weight": rng.beta(1.6, 1.3, ADULTS), "height": rng.normal(0.38, 0.06, ADULTS)}


def shape_adults(model: Any, phenotypes: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """A-pose vertices and joints in SMPL's axes."""
    pose = torch.eye(4).repeat(ADULTS, model.bone_count, 1, 1)
    rest = model(pose_parameters=pose, phenotype_kwargs={k: torch.tensor(v).float() for k, v in phenotypes.items()})
    heads = rest["rest_bone_heads"].numpy() @ Z_UP_TO_Y_UP
    joints = heads[:, [model.bone_labels.index(BONES.get(name, "head")) for name in JOINT]]
    # Anny has no jaw bone, so the jaw joint moves nothing.
    joints[:, JOINT["jaw"]] += [0, -0.015, 0.015]
    return rest["rest_vertices"].numpy() @ Z_UP_TO_Y_UP, joints


def skinning_weights(model: Any) -> np.ndarray:
    """Each bone's weights go to its nearest ancestor that SMPL-X has, and all toes to the foot."""
    joint_of = {bone: JOINT[name] for name, bone in BONES.items()}
    merge = np.zeros((model.bone_count, len(JOINT)))
    for index, label in enumerate(model.bone_labels):
        label = f"toe3-1{label[-2:]}" if label.startswith("toe") else label
        while label not in joint_of:
            label = model.bone_labels[model.bone_parents[model.bone_labels.index(label)]]
        merge[index, joint_of[label]] = 1
    weights = (model.vertex_bone_weights.numpy()[..., None] * merge[model.vertex_bone_indices.numpy()]).sum(1)
    return weights / weights.sum(1, keepdims=True)


def t_pose_rotations(joints: np.ndarray) -> np.ndarray:
    """Global rotation of each joint that levels the arms, turns the palms down and brings the legs together."""
    rotations = [Rotation.identity()] * len(JOINT)
    for side, sign in (("left", 1), ("right", -1)):
        at = {name.removeprefix(f"{side}_"): index for name, index in JOINT.items() if name.startswith(side)}
        outward = np.array([sign, 0.0, 0.0])
        turn = Rotation.identity()
        for start, end in (("shoulder", "elbow"), ("elbow", "wrist")):
            turn = Rotation.align_vectors(outward, turn.apply(joints[at[end]] - joints[at[start]]))[0] * turn
            rotations[at[start]] = turn
        hand = [joints[at["middle1"]] - joints[at["wrist"]], joints[at["index1"]] - joints[at["pinky1"]]]
        palm_down = Rotation.align_vectors([outward, [0, 0, 1]], hand, weights=[np.inf, 1])[0]
        for name in ("wrist", *(f"{finger}{bone}" for finger in FINGERS for bone in (1, 2, 3))):
            rotations[at[name]] = palm_down
        for start, end in (("hip", "knee"), ("knee", "ankle")):
            bone = joints[at[end]] - joints[at[start]]
            rotations[at[start]] = Rotation.align_vectors(bone * [0, 1, 1], bone)[0]
    return np.stack([rotation.as_matrix() for rotation in rotations])


def to_t_pose(vertices: np.ndarray, joints: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rotations = t_pose_rotations(joints)
    moved = np.tile(SMPLX_PELVIS, (len(joints), 1))
    for joint, parent in list(enumerate(PARENTS))[1:]:
        moved[joint] = moved[parent] + rotations[parent] @ (joints[joint] - joints[parent])
    shifts = moved - np.einsum("jab,jb->ja", rotations, joints)
    blended = (weights @ rotations.reshape(-1, 9)).reshape(-1, 3, 3)
    return np.einsum("vab,vb->va", blended, vertices) + weights @ shifts, moved


def base_mesh_groups() -> dict[str, np.ndarray]:
    """Triangles of each group of MakeHuman's base mesh."""
    groups: dict[str, list[list[int]]] = {}
    for line in (Path(anny.__file__).parent / "data/mpfb2/3dobjs/base.obj").read_text().splitlines():
        kind, *words = line.split() or [""]
        if kind == "g":
            group = groups.setdefault(words[0], [])
        elif kind == "f":
            a, b, c, d = (int(word.split("/")[0]) - 1 for word in words)
            group += [[a, b, c], [a, c, d]]
    return {name: np.array(faces, np.uint32) for name, faces in groups.items()}


def hand_components(sign: int) -> np.ndarray:
    """An orthonormal basis whose first five vectors curl one finger each towards the palm."""
    curls = np.zeros((5, 5, 3, 3))
    for finger, name in enumerate(FINGERS):
        curls[finger, finger] = [0, sign, 0] if name == "thumb" else [0, 0, -sign]
    basis, triangle = np.linalg.qr(curls.reshape(5, 45).T, mode="complete")
    basis[:, :5] *= np.sign(np.diag(triangle))
    return basis.T.astype(np.float32)


def main() -> None:
    model = anny.Anny(topology="anny-full", phenotypes="all", skinning_method="lbs").float()
    weights = skinning_weights(model)
    groups = base_mesh_groups()
    posed = [to_t_pose(*adult, weights) for adult in zip(*shape_adults(model, sample_phenotypes()), strict=True)]
    vertices, joints = (np.stack(part) for part in zip(*posed, strict=True))

    # MakeHuman marks joints with small cubes that are never drawn. One vertex of them is put on each of our joints,
    # so the regressor is exact and does not depend on the skin.
    markers = np.unique(np.concatenate([f for name, f in groups.items() if name.startswith("joint")]))[: len(JOINT)]
    vertices[:, markers] = joints
    weights[markers] = np.eye(len(JOINT))
    regressor = np.zeros((len(JOINT), len(weights)), np.float32)
    regressor[np.arange(len(JOINT)), markers] = 1

    mean = vertices.mean(0)
    _, spread, directions = np.linalg.svd((vertices - mean).reshape(ADULTS, -1), full_matrices=False)
    shapedirs = np.zeros((*mean.shape, 400), np.float16)  # `smplx` keeps only ten shapes of a narrower array.
    shapedirs[..., :SHAPES] = (directions[:SHAPES].T * spread[:SHAPES] / np.sqrt(ADULTS)).reshape(*mean.shape, -1)
    np.savez_compressed(
        OPEN_BODY_FILE,
        v_template=mean.astype(np.float32),
        f=model.faces.numpy().astype(np.uint32),
        shapedirs=shapedirs,
        posedirs=np.zeros((*mean.shape, 486), np.int8),
        J_regressor=regressor,
        kintree_table=np.array([PARENTS, range(len(JOINT))]),
        weights=weights.astype(np.float32),
        hands_componentsl=hand_components(1),
        hands_componentsr=hand_components(-1),
        hands_meanl=np.zeros(45, np.float32),
        hands_meanr=np.zeros(45, np.float32),
        lmk_faces_idx=np.zeros(51, np.int64),
        lmk_bary_coords=np.full((51, 3), 1 / 3, np.float32),
        uv=model.texture_coordinates.numpy(),
        f_uv=model.face_texture_coordinate_indices.numpy().astype(np.uint32),
        f_skirt=groups["helper-skirt"],
        f_hair=groups["helper-hair"],
        f_tights=groups["helper-tights"],
    )
    print(f"{OPEN_BODY_FILE}: {OPEN_BODY_FILE.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
