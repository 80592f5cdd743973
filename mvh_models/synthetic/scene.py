"""A person in one pose, lit and in a room, and what a camera sees of them."""

from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float, UInt8
from torch import Tensor

from mvh_models.geometry.camera import Camera
from mvh_models.geometry.mesh import Mesh
from mvh_models.render.mesh import rasterize
from mvh_models.synthetic.backdrop import Backdrop
from mvh_models.synthetic.lighting import Lights
from mvh_models.synthetic.paint import Spots
from mvh_models.synthetic.person import Person
from mvh_models.synthetic.pieces import Transforms, skinned
from mvh_models.synthetic.traits import EXPRESSIONS, traits


@dataclass(frozen=True)
class Shot:
    image: UInt8[np.ndarray, "h w 3"]
    """Anti-aliased: half from the pixel's centre and half from its corners."""
    depth: Float[np.ndarray, "h w"]
    """At pixel centres, like the normals; zero off the person."""
    normals: UInt8[np.ndarray, "h w 3"]
    """As MVHumanNet++ stores them: x right, y up and z towards the camera, from -1 to 1."""


@dataclass(frozen=True)
class Scene:
    person: Person
    mesh: Mesh
    attributes: Float[Tensor, "vertices 13"]
    """Surface coordinates, gloss, normals and light."""
    lights: Lights
    backdrop: Backdrop
    landmarks: Float[np.ndarray, "landmarks 3"]

    def box(self, camera: Camera) -> tuple[int, int, int, int]:
        """Left, top, right and bottom of the pixels that the person can touch."""
        pixels = camera.project(self.mesh.vertices)[0].numpy().T.copy()
        left, top = np.clip(pixels.min(1) - 1, 0, (camera.width - 1, camera.height - 1)).astype(int).tolist()
        right, bottom = np.clip(pixels.max(1) + 2, 1, (camera.width, camera.height)).astype(int).tolist()
        return left, top, right, bottom

    def shoot(self, camera: Camera) -> Shot:
        left, top, right, bottom = self.box(camera)
        box, width, height = np.s_[top:bottom, left:right], right - left, bottom - top
        centres = rasterize(self.mesh, camera.window(left, top, width, height))
        corners = rasterize(self.mesh, camera.window(left - 0.5, top - 0.5, width + 1, height + 1))
        values = torch.cat([grid.interpolate(self.attributes) for grid in (centres, corners)]).T.contiguous().numpy()
        owners = self.person.owners[torch.cat([centres.corners[:, 0], corners.corners[:, 0]]).numpy()]
        surface, gloss, normals, light, key_light = np.split(values, [5, 6, 9, 12])
        normals /= np.sqrt(np.square(normals).sum(0)).clip(1e-6)
        blur = float(camera.depth_of(self.mesh.vertices[0]).abs() / camera.focal) * 0.8
        colours = Spots(surface, blur).painted([piece.paint for piece in self.person.pieces], owners) * light
        colours += gloss * key_light * self.lights.highlight(camera, normals)

        count = len(centres.pixels)
        rgba = torch.from_numpy(np.vstack([colours.clip(0, 1) * 255, np.ones_like(gloss)]).T)
        around = corners.image(rgba[count:]).numpy()
        around = around[1:] + around[:-1]
        mixed = centres.image(rgba[:count]).numpy() / 2 + (around[:, 1:] + around[:, :-1]) / 8
        image = self.backdrop.seen_by(camera)
        image[box] = mixed[..., :3] + image[box] * (1 - mixed[..., 3:]) + 0.5

        depth, encoded = np.zeros(image.shape[:2], np.float32), np.full_like(image, 127)
        depth[box] = centres.image(centres.depth).numpy()
        facing = torch.from_numpy(normals[:, :count].T) @ camera.rotation.T
        facing *= torch.where(facing[:, 2:] > 0.4, -1, 1)  # The inside of a skirt, or of long hair.
        encoded[box] = centres.image(facing * torch.tensor([127.5, -127.5, -127.5]) + 127.5, 127).numpy()
        return Shot(image, depth, encoded)


def sample_expression(rng: np.random.Generator) -> Float[np.ndarray, "expressions"]:
    """Strengths of `EXPRESSIONS`: one or two at a time, and a smile most often."""
    shown = rng.random(len(EXPRESSIONS)) < np.where(np.array(EXPRESSIONS) == "smile", 0.45, 0.14)
    return (shown * rng.uniform(0.2, 0.9, len(EXPRESSIONS))).astype(np.float32)


def make_scene(person: Person, transforms: Transforms, expression: np.ndarray, lights: Lights, room: Backdrop) -> Scene:
    face = np.zeros_like(person.figure.points)
    face[traits().head] = np.tensordot(expression, traits().expressions, 1)
    vertices = np.vstack([piece.posed(transforms, face) for piece in person.pieces]).astype(np.float32)
    vertices[:, 2] = vertices[:, 2].clip(max=0)  # Skirts and hair spread on the floor.
    mesh = Mesh(torch.from_numpy(vertices), torch.from_numpy(person.faces))
    normals = mesh.vertex_normals()
    attributes = torch.cat([torch.from_numpy(person.surface), normals, lights.on(mesh, normals)], 1)
    marked = traits().landmarks
    landmarks = skinned((person.figure.points + face)[marked], person.figure.weights[marked], transforms)
    return Scene(person, mesh, attributes, lights, room.under(vertices), landmarks)
