"""From a pose and the place of the camera to Gaussians in the world."""

import math
from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor, nn

from mvh_models.families.animatable_gaussians.pose_space import PoseSpace
from mvh_models.families.animatable_gaussians.settings import AvatarNetSettings
from mvh_models.families.animatable_gaussians.skeleton import (
    Motions,
    Pose,
    blended,
    joint_motions,
    joint_turns,
    moved,
    turned,
)
from mvh_models.families.animatable_gaussians.styleunet import StyleUNet
from mvh_models.families.animatable_gaussians.template import Template
from mvh_models.geometry.batch import map_tensors, stack
from mvh_models.geometry.gaussians import Gaussians
from mvh_models.geometry.precision import full_precision

CHANNELS = {"colour": 3, "offset": 3, "opacity": 1, "size": 3, "rotation": 4}
RATES = {
    "colour": 1e-2,
    "offset": 1e-2,
    "opacity": 5e-2,
    "size": 1.5e-2,
    "rotation": 1e-2,
    "normal": 2e-2,
    "light": 5e-3,
}
"""Adam's, for the values that are learnt directly."""
OFFSET_UNIT, LARGEST = 0.05, 0.05
"""Metres."""


@dataclass(frozen=True)
class Posed:
    gaussians: Gaussians
    offsets: Float[Tensor, "3 n"]
    """From the template, before skinning."""


def _unit(vectors: Float[Tensor, "3 n"]) -> Float[Tensor, "3 n"]:
    return vectors * (vectors.square().sum(0) + 1e-12).rsqrt()


def _harmonics(normals: Float[Tensor, "3 n"]) -> Float[Tensor, "8 n"]:
    """Degrees one and two, which hold nearly all of a distant light's effect on a matte surface."""
    x, y, z = normals
    return torch.stack([x, y, z, x * y, y * z, z * x, x * x - y * y, z * z - 1 / 3])


def _products(turns: Float[Tensor, "55 4"]) -> Float[Tensor, "16 55"]:
    """The matrices that multiply a quaternion by these from the left."""
    w, x, y, z = turns.T
    return torch.stack([w, -x, -y, -z, x, w, -z, y, y, z, w, -x, z, -y, x, w])


class Avatar(nn.Module):
    def __init__(self, net: AvatarNetSettings) -> None:
        super().__init__()
        self.template, self.pose_space = Template(net.count, net.size // 2), PoseSpace(net.components)
        self.colour, self.offset, self.shape = (StyleUNet(net.style, outputs) for outputs in (3, 3, 8))
        width = net.style.channels_at(net.size // 4)
        self.view = nn.Sequential(
            nn.Conv2d(1, (width + 1) // 2, 4, 2, 1),
            nn.LeakyReLU(0.2),
            nn.Conv2d((width + 1) // 2, width, 4, 2, 1),
            nn.Upsample(scale_factor=2, mode="bilinear"),
        )
        shapes = {name: (channels, net.count) for name, channels in CHANNELS.items() if net.direct}
        shapes |= {"light": (3, 8)} if net.light else {}
        shapes |= {"normal": (3, net.count)} if net.light and net.direct else {}
        self.direct = nn.ParameterDict({name: torch.zeros(shape) for name, shape in shapes.items()})

    def fit_pose_space(self, poses: Pose) -> None:
        template, front = self.template, self.template.shown[0]
        shown, motions = front[front >= 0], joint_motions(poses.inner(), template.joints)
        self.pose_space.fit(motions, template.points[:, shown], template.weights[:, shown])

    @full_precision
    def position_map(self, motions: Motions) -> Float[Tensor, "3 side side"]:
        """Where the front of the template goes."""
        template, front = self.template, self.template.shown[0]
        shown = front[front >= 0]
        positions = moved(blended(motions, template.weights[:, shown]), template.points[:, shown])
        return positions.new_zeros(3, *front.shape).masked_scatter(front >= 0, positions)

    def _view_maps(self, blend: Float[Tensor, "3 4 n"], eye: Float[Tensor, "3"]) -> Float[Tensor, "2 1 side side"]:
        """How squarely the front and the back face the camera."""
        template, shown = self.template, self.template.shown.flatten()
        blend, points, normals = (values[..., shown] for values in (blend, template.points, template.normals))
        facing = (turned(blend, normals) * _unit(eye[:, None] - moved(blend, points))).sum(0)
        return (facing * (shown >= 0)).view_as(template.shown)[:, None]

    def forward(self, poses: Pose, eyes: Float[Tensor, "poses 3"], deviations: float | None = None) -> list[Posed]:
        """With `deviations`, the networks see each pose's projection on to the training poses; skinning does not."""
        template = self.template
        both = map_tensors(stack([poses, poses.inner()]), lambda values: values.flatten(0, 1))
        motions, inner = joint_motions(both, template.joints).chunk(2)
        inner = inner if deviations is None else self.pose_space(inner, deviations)
        positions = torch.stack([*map(self.position_map, inner)])
        blends = [full_precision(blended)(motion, template.weights) for motion in motions]
        views = self.view(torch.stack([*map(self._view_maps, blends, eyes)], 1).flatten(0, 1)).unflatten(0, (2, -1))
        maps = torch.cat([self.colour(positions, views), self.offset(positions), self.shape(positions)], 1)
        return [*map(self._skinned, map(template.read, maps), motions, blends)]

    @full_precision
    def _skinned(self, predicted: Float[Tensor, "14 n"], motions: Motions, blend: Float[Tensor, "3 4 n"]) -> Posed:
        template, direct = self.template, self.direct
        colours, offsets, logits, sizes, rotations = (
            values + direct[name] if name in direct else values
            for name, values in zip(CHANNELS, predicted.split([*CHANNELS.values()]), strict=True)
        )
        colours, offsets = colours + 0.5, OFFSET_UNIT * offsets
        if "light" in direct:
            normals = template.normals + direct["normal"] if "normal" in direct else template.normals
            colours = colours * (1 + direct["light"] @ _harmonics(_unit(turned(blend, normals))))
        products = (_products(joint_turns(motions)) @ template.weights).unflatten(0, (4, 4))
        gaussians = Gaussians(
            means=moved(blend, template.points + offsets).T,
            rotations=(products[:, 0] + (products * rotations).sum(1)).T,
            scales=(template.sizes + sizes).clamp(-10, math.log(LARGEST)).exp().T,
            opacities=(template.logits + logits[0]).sigmoid() * template.used,
            colours=colours.T,
        )
        return Posed(gaussians, offsets)
