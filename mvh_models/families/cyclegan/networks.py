"""CycleGAN's residual translator and its patch discriminator (Zhu et al., 2017)."""

from itertools import pairwise

from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, layer_norm, pad

from mvh_models.data.white import WHITE
from mvh_models.families.cyclegan.settings import CycleNet
from mvh_models.geometry.precision import full_precision
from mvh_models.nn.convolution import Conv2d

Pictures = Float[Tensor, "n 3 h w"]


class InstanceNorm(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return layer_norm(x, x.shape[2:])


def _normalised(convolution: nn.Module) -> list[nn.Module]:
    return [convolution, InstanceNorm()]


class Reflected(Conv2d):
    def forward(self, x: Tensor) -> Tensor:
        """Autocast would pad a copy in fp32."""
        return super().forward(full_precision(pad)(x, [self.kernel_size[0] // 2] * 4, "reflect"))


def _initialise(module: nn.Module) -> None:
    if isinstance(module, nn.Conv2d | nn.ConvTranspose2d):
        nn.init.normal_(module.weight, std=0.02)
        nn.init.zeros_(module.get_parameter("bias"))


class Block(nn.Sequential):
    def __init__(self, width: int) -> None:
        super().__init__(
            *_normalised(Reflected(width, width, 3)), nn.ReLU(inplace=True), *_normalised(Reflected(width, width, 3))
        )

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class Translator(nn.Module):
    def __init__(self, net: CycleNet) -> None:
        super().__init__()
        steps = list(pairwise([net.width, 2 * net.width, 4 * net.width]))
        down = [Reflected(3, net.width, 7), *(nn.Conv2d(narrow, wide, 3, 2, 1) for narrow, wide in steps)]
        up = [nn.ConvTranspose2d(wide, narrow, 3, 2, 1, 1) for narrow, wide in reversed(steps)]
        self.layers = nn.Sequential(
            *(layer for convolution in down for layer in (*_normalised(convolution), nn.ReLU(inplace=True))),
            *(Block(4 * net.width) for _ in range(net.blocks)),
            *(layer for convolution in up for layer in (*_normalised(convolution), nn.ReLU(inplace=True))),
        )
        self.out, self.residual = Reflected(net.width, 3, 7), net.residual
        self.apply(_initialise)
        if net.residual:
            nn.init.normal_(self.out.weight, std=1e-3)

    def forward(self, pictures: Pictures) -> Pictures:
        """From -1 to 1, with sides that are multiples of four."""
        made = self.out(self.layers(pictures)).float()
        if not self.residual:
            return made.tanh()
        person = (pictures.detach().amin(1, keepdim=True) < 2 * WHITE - 1).float()
        return pictures + made * avg_pool2d(person, 3, 1, 1)


class PatchCritic(nn.Sequential):
    """Each verdict sees 70 px square."""

    def __init__(self, width: int) -> None:
        layers = [nn.Conv2d(3, width, 4, 2, 1), nn.LeakyReLU(0.2)]
        for factor, stride in ((1, 2), (2, 2), (4, 1)):
            layers += [*_normalised(nn.Conv2d(factor * width, 2 * factor * width, 4, stride, 1)), nn.LeakyReLU(0.2)]
        super().__init__(*layers, nn.Conv2d(8 * width, 1, 4, 1, 1))
        self.apply(_initialise)
