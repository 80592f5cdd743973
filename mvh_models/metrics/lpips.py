"""LPIPS (Zhang et al., 2018), version 0.1, on VGG-16."""

from importlib.metadata import distribution

import torch
from jaxtyping import Float
from safetensors import safe_open
from torch import Tensor, nn

from mvh_models.geometry.precision import full_precision

BACKBONE = "timm/vgg16.tv_in1k"
BLOCKS = ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))
LINEAR_WEIGHTS = "torchmetrics/functional/image/lpips_models/vgg.pth"


class LPIPS(nn.Module):
    def __init__(self, backbone_file: str) -> None:
        super().__init__()
        self.features = nn.Sequential()
        channels = 3
        for width, convolutions in BLOCKS:
            for _ in range(convolutions):
                self.features.extend([nn.Conv2d(channels, width, 3, padding=1, device="meta"), nn.ReLU(inplace=True)])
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
        mean, deviation = truth.new_tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
        x = ((torch.cat([truth[None], pictures]) - mean) / deviation).contiguous(memory_format=torch.channels_last)
        weights, distance = iter(self.linear), truth.new_zeros(len(pictures))
        for layer in self.features:
            if isinstance(layer, nn.MaxPool2d):
                unit = x / (x.norm(dim=1, keepdim=True) + 1e-10)
                distance = distance + ((unit[1:] - unit[:1]).square().mean((2, 3)) * next(weights).flatten()).sum(1)
            x = layer(x)
        return distance


def load_lpips() -> LPIPS:
    """Raises OSError, with the reason, where the backbone is neither cached nor within reach."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(BACKBONE, "model.safetensors")
    try:
        return LPIPS(cached if isinstance(cached, str) else hf_hub_download(BACKBONE, "model.safetensors"))
    except Exception as error:  # The Hub client lets the errors of its transports through as they are.
        raise OSError(f"the weights of {BACKBONE} could not be had ({type(error).__name__})") from error
