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
