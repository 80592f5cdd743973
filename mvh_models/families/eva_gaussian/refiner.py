"""Mending a splatted picture from its splatted features."""

from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import pad, pixel_shuffle

from mvh_models.families.eva_gaussian.settings import NetSettings
from mvh_models.nn.pixels import joined
from mvh_models.nn.unet import UNet
from mvh_models.render.gaussians import Rendering


class Refiner(nn.Module):
    """Adds a correction to the splatted colours, starting from none."""

    def __init__(self, net: NetSettings) -> None:
        super().__init__()
        width = net.refiner[0]
        self.multiple = 2 ** len(net.refiner)
        self.stem = nn.Conv2d(4 + net.features, width, 4, stride=2, padding=1)
        self.unet = UNet(net.refiner)
        self.head = nn.Conv2d(width, 4 * 3, 3, padding=1, bias=False)
        nn.init.zeros_(self.head.weight)

    def forward(self, rendering: Rendering) -> tuple[Float[Tensor, "scenes 3 h w"], Float[Tensor, "scenes 3 h w"]]:
        """The splatted colours, and the corrected ones."""
        height, width = rendering.alpha.shape[-2:]
        inputs = joined(rendering.image, rendering.alpha[:, None])
        colours = inputs.movedim(1, -1)[..., :3].movedim(-1, 1).contiguous()  # Its gradient stays channels-last.
        if width % self.multiple or height % self.multiple:
            inputs = pad(inputs, (0, -width % self.multiple, 0, -height % self.multiple))
        features = self.unet(self.stem(inputs))
        correction = pixel_shuffle(self.head(features), 2)[..., :height, :width].float()
        touched = (rendering.alpha[:, None].detach() * 20).clamp_max(1)  # The background stays black.
        return colours, colours + 0.25 * correction * touched
