"""GET3D (Gao et al., 2022): meshes and textures, judged by their pictures and masks from the data's own cameras."""

from collections.abc import Iterator, Sequence
from itertools import chain

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import avg_pool2d, pad

from mvh_models.data.capture import Capture
from mvh_models.families.get3d.dataset import MetricSitting
from mvh_models.families.get3d.export import textured
from mvh_models.families.get3d.generator import Person, ShapeGenerator
from mvh_models.families.get3d.settings import GET3DRequest, GET3DSettings
from mvh_models.gan.augment import Pictures
from mvh_models.gan.cameras import camera_labels, cameras_of, label_parts
from mvh_models.gan.chance import Chance
from mvh_models.gan.encoder import Encoder
from mvh_models.gan.family import Fakes, Group
from mvh_models.gan.latents import Latents, looped, seeded, truncated
from mvh_models.gan.linear import Maps, halved
from mvh_models.gan.networks import Discriminator, Labels, mixed_styles
from mvh_models.gan.portraitist import Portraitist
from mvh_models.geometry.camera import Camera
from mvh_models.geometry.precision import require_finite
from mvh_models.io.images import to_pixels
from mvh_models.io.outputs import Outputs, mesh_files
from mvh_models.io.progress import progress
from mvh_models.io.video import Video
from mvh_models.render.mesh import rasterize
from mvh_models.render.outlines import outlined
from mvh_models.render.sheet import in_rows
from mvh_models.render.textures import FINER

OCTAVES, ANGLES = 3, 14
AT_ONCE = 4
SHOWN_SIZE, SHOWN_DISTANCE, SHOWN_ELEVATION, SHOWN_EXTENT = (192, 256), 3.5, 10.0, 2.2


def render(person: Person, camera: Camera) -> Float[Tensor, "4 h w"]:
    """The picture on white and the mask, from -1 to 1."""
    seen = rasterize(person.mesh, camera)
    colours = person.colours(seen.interpolate(person.rest))
    layers = outlined(person.mesh, camera, seen, pad(colours - 1, (0, 1), value=2))
    return layers + layers.new_tensor([1, 1, 1, -1])[:, None, None]


def shown(person: Person, label: Float[Tensor, "25"], width: int, height: int) -> Float[Tensor, "3 h w"]:
    """In [0, 1], with several samples in each pixel."""
    picture = render(person, cameras_of(label[None], FINER * width, FINER * height)[0])[:3]
    return avg_pool2d((picture / 2 + 0.5).clamp(0, 1), FINER)


class GET3D(Portraitist):
    settings: GET3DSettings
    generator: ShapeGenerator
    sitting = MetricSitting

    def __init__(self, settings: GET3DSettings) -> None:
        super().__init__(settings)
        net = settings.net
        self.size = net.width_and_height
        self.generator, self.discriminator = ShapeGenerator(net), Discriminator(net, 3, ANGLES, residual=False)
        self.encoder = Encoder(net, 4, 2 * net.latent) if net.encoder else None
        smaller = {"size": net.size >> net.mask_halvings, "channels": net.channels >> net.mask_halvings}
        self.mask_discriminator = Discriminator(net.model_copy(update=smaller), 1, ANGLES, residual=False)

    # Training

    def judges(self, stage: str | None = None) -> list[Discriminator]:
        return [self.discriminator, self.mask_discriminator]

    def conditions(self, batch: Group) -> Labels:
        angles = torch.stack(label_parts(batch.labels.flatten(0, 1))[:2], 1).deg2rad()
        return torch.cat([*(wave(2**i * angles) for i in range(OCTAVES) for wave in (torch.sin, torch.cos)), angles], 1)

    def _parted(self, layers: Maps) -> list[Maps]:
        pictures, masks = layers.split([3, 1], 1)
        for _ in range(self.settings.net.mask_halvings):
            masks = halved(masks + 1) - 1
        return [pictures, masks]

    def reals(self, batch: Group) -> list[Maps]:
        return [part.detach() for part in self._parted(batch.real)]

    def fakes(self, batch: Group, chance: Chance, latents: Latents | None = None) -> Fakes:
        settings, generator, labels = self.settings, self.generator, batch.labels.flatten(0, 1)
        mappings = generator.shape_mapping, generator.texture_mapping
        if latents is not None:
            people = self._made(*(mapping(z, labels) for mapping, z in zip(mappings, latents.chunk(2, 1), strict=True)))
        else:
            pairs = zip(mappings, generator.slots, strict=True)
            people = generator(*(mixed_styles(*pair, labels, chance, settings.mixing) for pair in pairs))
        cameras = cameras_of(labels, *self.size)
        layers = torch.stack([render(person, cameras[index]) for index, person in enumerate(people)])
        weights = {"crossings": settings.crossings, "smoothness": settings.smoothness, "empty": 1}
        penalties = {key: weights[key] * torch.stack([p.penalties[key] for p in people]).mean() for key in weights}
        return Fakes(self._parted(layers), layers, penalties)

    def copy_errors(self, fakes: Fakes, batch: Group) -> Float[Tensor, "n"]:
        """Outlines count also at a quarter of the size, where a limb that is out of place overlaps the true one."""
        ours, real = fakes.layers, batch.real
        inside = (ours[:, 3] > 0.9) & (real[:, 3] > 0.8)
        colours, masks = (ours[:, :3] - real[:, :3]).abs().mean(1) * inside, ours[:, 3] - real[:, 3]
        return (2 * colours + masks.square() / 4).mean((1, 2)) + avg_pool2d(masks, 4).square().mean((1, 2)) / 2

    def _made(self, shapes: Latents, textures: Latents) -> list[Person]:
        pairs = zip((shapes, textures), self.generator.slots, strict=True)
        return self.generator(*(w[:, None].expand(-1, slots, -1) for w, slots in pairs))

    # Inference

    def latents(self, seed: int, count: int) -> tuple[Latents, Latents]:
        """Of shapes and of textures."""
        shapes, textures = seeded(seed, count, 2 * self.settings.net.latent, self.device).chunk(2, 1)
        return shapes, textures

    def _styles(self, latents: Sequence[Latents], truncation: float, loop: int = 0) -> list[Latents]:
        blend, unused = looped if loop else truncated, latents[0].new_zeros(loop or len(latents[0]), 1)
        mappings = self.generator.shape_mapping, self.generator.texture_mapping
        return [blend(mapping, z, unused, truncation) for mapping, z in zip(mappings, latents, strict=True)]

    def _each(self, shapes: Latents, textures: Latents) -> Iterator[Person]:
        for person in chain.from_iterable(map(self._made, shapes.split(AT_ONCE), textures.split(AT_ONCE))):
            require_finite("a mesh", person.mesh.vertices, person.planes)
            yield person

    @torch.no_grad()
    def generate(self, shapes: Latents, textures: Latents, truncation: float = 1) -> Iterator[Person]:
        yield from self._each(*self._styles((shapes, textures), truncation))

    def people(self, seed: int, labels: Labels) -> Pictures:
        people = self.generate(*self.latents(seed, len(labels)))
        return torch.stack([shown(person, label, *self.size) for person, label in zip(people, labels, strict=True)])

    def _orbit(self, count: int) -> Labels:
        azimuths = torch.arange(count, device=self.device) * 360 / count
        return camera_labels(azimuths, 0 * azimuths + SHOWN_ELEVATION, SHOWN_DISTANCE, SHOWN_DISTANCE / SHOWN_EXTENT)

    @torch.no_grad()
    def predict(self, request: GET3DRequest) -> Outputs:
        latents = list(self.latents(request.seed, request.count))
        for part, seed in enumerate((request.shape_seed, request.texture_seed)):
            if seed is not None:
                latents[part] = self.latents(seed, 1)[part].expand(request.count, -1)
        outputs: Outputs = {}
        views = []
        people = self.generate(latents[0], latents[1], request.truncation)
        for index, person in enumerate(progress(people, "meshes", total=request.count, leave=False)):
            outputs |= mesh_files(f"{index:03d}", textured(person, request.texture_size))
            views += [shown(person, label, *SHOWN_SIZE).cpu() for label in self._orbit(8)[[0, 1, 2, 4]] if index < 8]
        outputs["preview.png"] = in_rows(views)
        if frames := request.video_frames:
            blends = zip(
                self._each(*self._styles(latents, request.truncation, frames)), self._orbit(frames), strict=True
            )
            shots = progress(blends, "video", total=frames, leave=False)
            outputs["interpolation.mp4"] = Video([to_pixels(shown(one, label, *SHOWN_SIZE)) for one, label in shots])
        return outputs

    def example(self, capture: Capture) -> GET3DRequest:
        return GET3DRequest(count=2, texture_size=min(16 * self.settings.net.planes, 1024))
