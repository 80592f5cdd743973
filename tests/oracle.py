"""A dense splatter in plain PyTorch and float64: every Gaussian against every pixel."""

import roma
import torch


def project(gaussians, camera):
    pose, K = camera.world_to_camera.double(), camera.K.double()
    x, y, z = (gaussians.means.double() @ pose[:3, :3].T + pose[:3, 3]).unbind(-1)
    fx, fy, cx, cy = K[0, 0], K[1, 1], K[0, 2], K[1, 2]
    unit = torch.nn.functional.normalize(gaussians.rotations.double(), dim=-1)
    axes = pose[:3, :3] @ roma.unitquat_to_rotmat(unit.roll(-1, -1)) * gaussians.scales.double()[:, None]
    sx = (x / z).clamp((-cx - 0.15 * camera.width) / fx, (1.15 * camera.width - cx) / fx)
    sy = (y / z).clamp((-cy - 0.15 * camera.height) / fy, (1.15 * camera.height - cy) / fy)
    jacobian = torch.stack([fx / z, 0 * z, -fx * sx / z, 0 * z, fy / z, -fy * sy / z], -1).view(-1, 2, 3)
    covariance = jacobian @ axes @ axes.mT @ jacobian.mT + 0.3 * torch.eye(2, device=z.device)
    return torch.stack([fx * x / z + cx, fy * y / z + cy], -1), covariance.inverse(), z


def render(gaussians, camera):
    """Image, alpha and weighted depth."""
    gaussians = gaussians[project(gaussians, camera)[2].argsort(stable=True)]
    centres, inverse, z = project(gaussians, camera)
    offset = camera.pixel_centres(torch.arange(camera.width * camera.height, device=z.device))[:, None] - centres
    alpha = gaussians.opacities * torch.exp(-0.5 * torch.einsum("pni,nij,pnj->pn", offset, inverse, offset))
    alpha = alpha.clamp_max(0.999) * (alpha >= 1 / 255) * (z >= 0.01)
    alpha = alpha * ((1 - alpha).cumprod(1) > 1e-4)
    weights = (alpha * (1 - alpha).cumprod(1) / (1 - alpha)).view(camera.height, camera.width, -1)
    return (weights @ gaussians.colours.double()).permute(2, 0, 1), weights.sum(-1), weights @ z


def render_surfels(surfels, camera):
    """By meeting every ray with every plane: image, alpha, depth, normals, distortion, and the rays' mean cosine."""
    surfels = surfels[camera.project(surfels.means)[1].argsort(stable=True)]
    pose, K = camera.world_to_camera.double(), camera.K.double()
    unit = torch.nn.functional.normalize(surfels.rotations.double(), dim=-1)
    axes, scales = pose[:3, :3] @ roma.unitquat_to_rotmat(unit.roll(-1, -1)), surfels.scales.double()
    means = surfels.means.double() @ pose[:3, :3].T + pose[:3, 3]
    normals = -axes[..., 2] * (axes[..., 2] * means).sum(-1, keepdim=True).sign()
    pixels = camera.pixel_centres(torch.arange(camera.width * camera.height, device=K.device)).double()
    rays = torch.nn.functional.pad(pixels, (0, 1), value=1) @ K.inverse().T
    cosines = -rays @ normals.T
    met = -(normals * means).sum(-1) / cosines
    local = torch.einsum("pni,nij->pnj", rays[:, None] * met[..., None] - means, axes[..., :2]) / scales

    # The round Gaussian sits at the centre of the ellipse that the one-sigma circle projects to.
    tangents = axes[..., :2] * scales[:, None]
    dual = K @ (tangents @ tangents.mT - means[:, :, None] * means[:, None]) @ K.T
    round_falloff = (pixels[:, None] - dual[:, :2, 2] / dual[:, 2:, 2]).square().sum(-1)
    alpha = surfels.opacities * torch.exp(-torch.minimum(local.square().sum(-1) / 2, round_falloff))
    alpha = alpha.clamp_max(0.999) * (alpha >= 1 / 255) * (means[:, 2] > 0.01)
    alpha = alpha * ((1 - alpha).cumprod(1) > 1e-4)
    weights = alpha * (1 - alpha).cumprod(1) / (1 - alpha)

    directions = torch.nn.functional.normalize(means, dim=-1) @ pose[:3, :3]
    colours = (surfels.colours + (surfels.sheen.double() @ directions[..., None])[..., 0]).clamp_min(0)
    facing = (weights * cosines).sum(1)
    apart = (means[:, None, 2] - means[:, 2]).square()
    maps = [
        (weights @ colours).T,
        weights.sum(1),
        (weights * cosines * met).sum(1) / facing.clamp_min(1e-12),
        (weights @ normals @ pose[:3, :3]).T,
        (weights @ apart * weights).sum(1) / 2,
        facing / weights.sum(1).clamp_min(1e-12),
    ]
    return [values.unflatten(-1, (camera.height, camera.width)).float() for values in maps]
