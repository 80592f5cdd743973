"""A body reduced to its 25 keypoints and 22 joints, which poses thousands of times faster than its mesh."""

import torch
from jaxtyping import Float
from smplx.lbs import batch_rigid_transform
from torch import Tensor

from mvh_models.body.model import Body
from mvh_models.body.skeleton import BODY_JOINTS, JOINT
from mvh_models.synthetic.figure import BETAS
from mvh_models.synthetic.traits import traits

LIMBS = [
    JOINT[f"{side}_{name}"]
    for names in (("shoulder", "elbow", "wrist"), ("hip", "knee", "ankle"))
    for side in ("right", "left")
    for name in names
]
SKIN = "nose reye leye rear lear LBigToe LSmallToe LHeel RBigToe RSmallToe RHeel".split()  # noqa: SIM905


def keypoint_weights(body: Body) -> Float[Tensor, "25 vertices"]:
    if body.name == "open":
        return torch.from_numpy(traits().keypoints)
    from smplx.vertex_ids import vertex_ids

    rows = torch.zeros(25, len(body.template))
    rows[[*range(2, 8), *range(9, 15)]] = body.joint_regressor[LIMBS]
    rows[[1, 8]] = (rows[[2, 9]] + rows[[5, 12]]) / 2
    rows[[0, *range(15, 25)], [vertex_ids["smplx"][name] for name in SKIN]] = 1
    return rows


class Markers:
    """Skinning is linear, so each keypoint's share of each joint is summed once. Pose correctives are left out."""

    def __init__(self, body: Body) -> None:
        owners = torch.arange(len(body.parents))
        for joint in range(BODY_JOINTS, len(owners)):
            owners[joint] = owners[body.parents[joint]]
        weights = torch.zeros(len(body.weights), BODY_JOINTS).index_add(1, owners, body.weights)
        skin = torch.cat([body.template[..., None], body.shape_basis[..., :BETAS]], 2)
        regressor = keypoint_weights(body)
        used = regressor.any(0)
        shares = regressor[:, used, None] * weights[used]
        self.shares, self.offsets = shares.sum(1), torch.einsum("kvj,vcb->kjcb", shares, skin[used])
        self.joints = torch.einsum("jv,vcb->jcb", body.joint_regressor[:BODY_JOINTS], skin)
        self.parents, self.shapes = body.parents[:BODY_JOINTS], skin.shape[2] - 1

    def __call__(
        self, betas: Float[Tensor, "shapes"], rotations: Float[Tensor, "n 22 3 3"], transl: Float[Tensor, "n 3"]
    ) -> Float[Tensor, "n 25 3"]:
        coefficients = torch.cat([betas.new_ones(1), betas])
        joints = (self.joints @ coefficients).expand(len(rotations), -1, -1)
        transforms = batch_rigid_transform(rotations, joints, self.parents)[1][:, :, :3]
        rest = torch.cat([self.offsets @ coefficients, self.shares[..., None]], 2)
        return torch.einsum("njcd,kjd->nkc", transforms, rest) + transl[:, None]
