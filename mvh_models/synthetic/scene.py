"""A person in one pose, on the floor and lit, and what a camera sees of them."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from jaxtyping import Float
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn.functional import normalize

from mvh_models.body.model import BodyParams, load_body
from mvh_models.geometry.camera import Camera
from mvh_models.geometry.mesh import Mesh
from mvh_models.render.mesh import rasterize
from mvh_models.synthetic.lighting import illuminate
from mvh_models.synthetic.person import Person
from mvh_models.synthetic.poses import sample_pose

BODY_TO_WORLD = Rotation.from_matrix([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])
"""Stands a body up along -z, facing +x."""


@dataclass(frozen=True)
class Shot:
    """Every map is taken at pixel centres, so they agree exactly."""

    image: Float[Tensor, "h w 3"]
    depth: Float[Tensor, "h w"]
    normals: Float[Tensor, "h w 3"]
    """In the camera's OpenCV axes; zero off the person."""


@dataclass(frozen=True)
class Scene:
    person: Person
    params: BodyParams
    mesh: Mesh
    attributes: Float[Tensor, "vertices 10"]
    """Surface coordinates, normals and light."""
    backdrop: float

    def shoot(self, camera: Camera) -> Shot:
        fragments = rasterize(self.mesh, camera)
        surface, normals, light = fragments.interpolate(self.attributes).split([4, 3, 3], -1)
        colours = (self.person.albedo(surface) * light).clamp(0, 1)
        normals = normalize(normals, dim=-1) @ camera.rotation.T
        return Shot(fragments.image(colours, self.backdrop), fragments.image(fragments.depth), fragments.image(normals))


def sample_scene(person: Person, rng: np.random.Generator) -> Scene:
    pose = sample_pose(rng)
    heading = Rotation.from_euler("z", rng.uniform(0, 2 * np.pi))
    orientation = heading * BODY_TO_WORLD * Rotation.from_rotvec(pose[0].numpy())
    curls = torch.tensor(rng.uniform(0, 1.6, (2, 1, 1)) * np.array([0.9, 1, 1.1, 1, 0.3, 0])).float()
    params = BodyParams(
        model="open",
        betas=person.betas[None],
        global_orient=torch.tensor(orientation.as_rotvec()).float()[None],
        body_pose=pose[1:].reshape(1, -1),
        transl=torch.zeros(1, 3),
        left_hand_pose=curls[0],
        right_hand_pose=curls[1],
    )
    posed = load_body()(params, person.offsets)
    place = torch.tensor(rng.uniform(-0.15, 0.15, 2)).float() - posed.joints[0, 0, :2]
    transl = torch.cat([place, -posed.vertices[0, :, 2][person.faces].max()[None]])
    mesh = Mesh(posed.vertices[0] + transl, person.faces)
    normals = mesh.vertex_normals()
    attributes = torch.cat([person.surface(), normals, illuminate(mesh, normals, rng)], -1)
    return Scene(person, replace(params, transl=transl[None]), mesh, attributes, rng.uniform(0.25, 0.6))
