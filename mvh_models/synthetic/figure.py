"""An undressed body in the T-pose: x to its left, y up, z forward, in metres.

Everything is cut and painted on the template, which is the mean adult, and shaped on the figure, which is one person.
"""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import torch
from jaxtyping import Bool, Float
from scipy import sparse
from scipy.spatial import KDTree

from mvh_models.body.model import load_body
from mvh_models.body.skeleton import JOINT
from mvh_models.geometry.mesh import Mesh
from mvh_models.synthetic.identity import Identity
from mvh_models.synthetic.traits import traits

Points = Float[np.ndarray, "n 3"]

CROWN, EYES, CHIN, CHEST, WAIST, CROTCH, KNEE, ANKLE, SOLE = (
    0.44,
    0.33,
    0.215,
    -0.03,
    -0.25,
    -0.445,
    -0.75,
    -1.18,
    -1.26,
)
"""Heights on the template."""
LEG, SHOULDER, ELBOW, WRIST = 0.112, 0.174, 0.434, 0.655
"""Distances from its middle."""
BETAS = 10
"""The shape coefficients that MVHumanNet's files hold. They place the joints; the rest only shape the skin."""


def ramp(value: np.ndarray, zero: float, one: float) -> np.ndarray:
    """A smooth step from 0 where `value` is `zero` to 1 where it is `one`."""
    share = ((value - zero) / (one - zero)).clip(0, 1)
    return share * share * (3 - 2 * share)


def template() -> Points:
    return load_body().template.numpy()


@cache
def is_skin() -> Bool[np.ndarray, "vertices"]:
    return np.isin(np.arange(len(template())), traits().skin_faces)


@cache
def _neighbour_mean() -> sparse.csr_array:
    faces, count = traits().skin_faces, len(template())
    edges = np.stack([faces.ravel(), np.roll(faces, 1, 1).ravel()])
    links = sparse.coo_array((np.ones(edges.shape[1]), edges), (count, count)) + sparse.eye_array(count)
    return (sparse.diags_array(1 / links.sum(1)) @ links).tocsr().astype(np.float32)


def smoothed(values: np.ndarray, rounds: int) -> np.ndarray:
    """Per-vertex values, averaged with their neighbours on the skin."""
    for _ in range(rounds):
        values = _neighbour_mean() @ values
    return values


def _draped(points: Points) -> Points:
    """The skin with its anatomy smoothed away, and the shrinkage of smoothing added back."""
    once = smoothed(points, 8)
    return 2 * once - smoothed(once, 8)


@cache
def pattern() -> Points:
    """The template as layers are cut and painted: draped, except for the head, where hair must fit round the ears."""
    return np.where(template()[:, 1:2] > CHIN, template(), _draped(template()))


@dataclass(frozen=True)
class Figure:
    points: Points
    joints: Float[np.ndarray, "55 3"]

    @classmethod
    def of(cls, identity: Identity) -> "Figure":
        body = load_body()
        basis = body.shape_basis.numpy()
        points = template() + basis @ identity.shape
        points[traits().head] += np.tensordot(identity.features, traits().features, 1)
        return cls(points, body.joint_regressor.numpy() @ (template() + basis[..., :BETAS] @ identity.shape[:BETAS]))

    @property
    def weights(self) -> Float[np.ndarray, "vertices 55"]:
        return load_body().weights.numpy()

    @cached_property
    def draped(self) -> Points:
        return _draped(self.points)

    @cached_property
    def normals(self) -> Points:
        mesh = Mesh(torch.from_numpy(self.draped), torch.from_numpy(traits().skin_faces))
        normals = smoothed(mesh.vertex_normals().numpy(), 2)
        return normals / np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-6)

    def height(self, on_template: np.ndarray | float) -> np.ndarray:
        """The figure's y for the template's."""
        return np.interp(on_template, *self._heights)

    def template_height(self, on_figure: np.ndarray) -> np.ndarray:
        return np.interp(on_figure, *self._heights[::-1])

    @cached_property
    def _heights(self) -> tuple[np.ndarray, np.ndarray]:
        chain = [JOINT[name] for name in ("left_ankle", "left_knee", "left_hip", "spine2", "neck", "left_eye")]
        mean_joints = load_body().joint_regressor[chain].numpy() @ template()
        known = [(mean_joints[:, 1], template()), (self.joints[chain, 1], self.points)]
        mean, own = (np.array([skin[is_skin(), 1].min(), *y, y[-1] + 1]) for y, skin in known)
        return mean, own

    @cached_property
    def head_shift(self) -> Float[np.ndarray, "3"]:
        """From the template's eyes to the figure's."""
        return (self.points - template())[traits().eye_faces].mean((0, 1))

    def weights_near(self, points: Points) -> Float[np.ndarray, "n 55"]:
        """The skinning weights of the nearest skin."""
        return self.weights[is_skin()][self._tree.query(points, 4)[1]].mean(1)

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.points[is_skin()], balanced_tree=False)
