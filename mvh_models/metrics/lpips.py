"""LPIPS (Zhang et al., 2018), version 0.1, on VGG-16."""

from importlib.metadata import distribution

import torch
from jaxtyping import Float
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from mvh_models.errors import UserError
from mvh_models.geometry.precision import full_precision
from mvh_models.io.hub import local_folder
from mvh_models.io.index import read_index
from mvh_models.metrics.image import imagenet_normalised
from mvh_models.nn.convolution import Conv2d

SOURCE = read_index()["lpips"].sources["backbone"]
BACKBONE = SOURCE.location
BLOCKS = ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))
LINEAR_WEIGHTS = "torchmetrics/functional/image/lpips_models/vgg.pth"


class LPIPS(nn.Module):
    def __init__(self, backbone_file: str) -> None:
        super().__init__()
        self.features = nn.Sequential()
        channels = 3
        for width, convolutions in BLOCKS:
            for _ in range(convolutions):
                self.features.extend([Conv2d(channels, width, 3, padding=1, device="meta"), nn.ReLU(inplace=True)])
                channels = width
            self.features.append(nn.MaxPool2d(2))
        with safe_open(backbone_file, "pt") as file:
            self.load_state_dict({key: file.get_tensor(key) for key in self.state_dict()}, assign=True)
        linear = torch.load(str(distribution("torchmetrics").locate_file(LINEAR_WEIGHTS)), "cpu", weights_only=True)
        self.linear = nn.ParameterList(linear[f"lin{block}.model.1.weight"] for block in range(len(BLOCKS)))
        self.requires_grad_(False)

    @full_precision
    def forward(self, pictures: Float[Tensor, "n 3 h w"], truth: Float[Tensor, "3 h w"]) -> Float[Tensor, "n"]:
        """Distance of each picture from the truth; all are in [0, 1] and at least 32 pixels a side."""
        x = imagenet_normalised(torch.cat([truth[None], pictures])).contiguous(memory_format=torch.channels_last)
        weights, distance = iter(self.linear), truth.new_zeros(len(pictures))
        for layer in self.features:
            if isinstance(layer, nn.MaxPool2d):
                unit = x / (x.norm(dim=1, keepdim=True) + 1e-10)
                distance = distance + ((unit[1:] - unit[:1]).square().mean((2, 3)) * next(weights).flatten()).sum(1)
            x = layer(x)
        return distance


def load_lpips() -> LPIPS:
    """Raises OSError, with the reason, where the backbone is neither cached nor within reach."""
    try:
        folder = local_folder(BACKBONE, SOURCE.files, SOURCE.revision, sha256=SOURCE.sha256)
        return LPIPS(str(folder / "model.safetensors"))
    except (UserError, OSError, SafetensorError) as error:
        reason = type(error.__cause__ or error).__name__
        raise OSError(f"the weights of {BACKBONE} could not be had ({reason}); run `mvh download lpips`") from error
