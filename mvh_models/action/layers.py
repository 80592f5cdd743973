"""Layers on skeletons. Channels come first, so that a 1x1 convolution is one product and nothing is transposed."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import torch
from einops import rearrange
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import conv2d, max_pool2d, relu

Features = Float[Tensor, "channels groups clips frames joints"]
EPSILON, MOMENTUM = 1e-5, 0.1
KERNEL, DILATIONS = 5, (1, 2)


def kaiming(*shape: int, fan_out: int) -> nn.Parameter:
    return nn.Parameter(torch.randn(shape) * (2 / fan_out) ** 0.5)


def mix(
    weight: Float[Tensor, "outputs channels"], x: Features, bias: Float[Tensor, "outputs"] | None = None
) -> Features:
    """A 1x1 convolution."""
    if x.is_cpu and not torch.is_autocast_enabled("cpu"):
        # In fp32, oneDNN has twice MKL's rate on AMD processors. The dilation only keeps one thread from choosing MKL.
        mixed = conv2d(x.reshape(1, len(x), -1, x.shape[-1]), weight[..., None, None], bias, dilation=2)
    else:
        mixed = weight @ x.flatten(1) if bias is None else torch.addmm(bias[:, None], weight, x.flatten(1))
    return mixed.view(-1, *x.shape[1:])


class Follower(nn.Module, ABC):
    """Has buffers that follow the data. A training pass only notes what it saw, as a mean over its groups."""

    seen: Tensor

    @abstractmethod
    def follow(self, seen: Tensor) -> None:
        """From the mean of `seen` over a whole step, on all ranks."""


class Norm(Follower):
    """Batch normalisation within each group, so that a group's loss depends on no other.

    `shift` is the bias of the layer before. Training subtracts it again with the mean, so it is not added there.
    """

    moments: Tensor

    def __init__(self, channels: int, gain: float = 1, shifted: bool = True) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.full((channels,), float(gain))), nn.Parameter(torch.zeros(channels))
        self.shift = nn.Parameter(torch.zeros(channels)) if shifted else None
        self.register_buffer("moments", torch.stack([torch.zeros(channels), torch.ones(channels)]))

    def forward(self, x: Features) -> Features:
        """Under autocast the features stay in bf16, and the statistics in fp32."""
        (channels, groups), count = x.shape[:2], x.shape[2:].numel()
        weight: Tensor = self.weight
        if not self.training:
            mean, variance = self.moments
            bias = self.bias if self.shift is None else self.bias + self.shift * weight * (variance + EPSILON).rsqrt()
            flat = x.contiguous().view(1, channels, -1)
            return torch.native_batch_norm(flat, weight, bias, mean, variance, False, 0, EPSILON)[0].view(x.shape)
        bias = self.bias if self.shift is None else self.bias.add(self.shift, alpha=0)
        if groups > 1:
            weight, bias = weight.repeat_interleave(groups), bias.repeat_interleave(groups)
        flat = x.contiguous().view(1, -1, count)
        normalised, mean, scale = torch.native_batch_norm(flat, weight, bias, None, None, True, 0, EPSILON)
        with torch.no_grad():
            variance = (scale**-2 - EPSILON) * (count / (count - 1))
            self.seen = torch.cat([mean, variance]).view(2, channels, groups).mean(2)
            if self.shift is not None:
                self.seen[0] += self.shift
        return normalised.view(x.shape)

    def follow(self, seen: Tensor) -> None:
        self.moments.lerp_(seen, MOMENTUM)


class JointNorm(Norm):
    """Treats every channel of every joint on its own."""

    def __init__(self, channels: int, joints: int) -> None:
        super().__init__(channels * joints, shifted=False)

    def forward(self, x: Features) -> Features:
        normalised = super().forward(rearrange(x, "c g n t v -> (v c) g n t 1"))
        return rearrange(normalised, "(v c) g n t 1 -> c g n t v", c=len(x)).contiguous()


class Projection(nn.Module):
    """A 1x1 convolution with normalisation, or several side by side."""

    def __init__(self, channels: int, outputs: int, branches: int = 1) -> None:
        super().__init__()
        self.weight, self.norm = kaiming(branches * outputs, channels, fan_out=outputs), Norm(branches * outputs)

    def forward(self, x: Features) -> Features:
        return self.norm(mix(self.weight, x))


class Temporal(nn.Module):
    """Four branches along time: two dilated convolutions, a maximum, and none."""

    def __init__(self, channels: int, stride: int) -> None:
        super().__init__()
        quarter, self.stride = channels // 4, stride
        self.narrow, self.plain = Projection(channels, quarter, branches=3), Projection(channels, quarter)
        self.kernels = nn.ParameterList(
            kaiming(quarter, quarter, KERNEL, 1, fan_out=quarter * KERNEL) for _ in DILATIONS
        )
        self.convolved, self.pooled = Norm(2 * quarter), Norm(quarter, shifted=False)

    def forward(self, x: Features) -> Features:
        *parts, last = relu(self.narrow(x)).chunk(3)
        shape, stride = (-1, *x[:, :, :, :: self.stride].shape[1:]), (self.stride, 1)
        convolved = [
            conv2d(part.flatten(1, 2).transpose(0, 1), kernel, None, stride, (2 * gap, 0), (gap, 1)).transpose(0, 1)
            for part, kernel, gap in zip(parts, self.kernels, DILATIONS, strict=True)
        ]
        # With the joints as channels that come last, pooling is vectorised.
        pooled = max_pool2d(last.flatten(0, 2)[:, :, None].permute(0, 3, 1, 2), (3, 1), stride, (1, 0))
        return torch.cat(
            [
                self.convolved(torch.cat(convolved).view(shape)),
                self.pooled(pooled.permute(0, 2, 3, 1).reshape(shape)),
                self.plain(every(x, self.stride)),
            ]
        )


def every(x: Features, stride: int) -> Features:
    return x if stride == 1 else x[:, :, :, ::stride]


class Block(nn.Module):
    """A graph convolution and then a temporal one, each with a shortcut."""

    def __init__(self, graph: nn.Module, channels: int, outputs: int, stride: int, rectified: bool) -> None:
        """`rectified` puts a ReLU on the temporal branches. The first block, on coordinates, has no outer shortcut."""
        super().__init__()
        self.stride, self.rectified = stride, rectified
        self.graph, self.norm, self.temporal = graph, Norm(outputs, gain=1e-6, shifted=False), Temporal(outputs, stride)
        self.inner = nn.Identity() if channels == outputs else Projection(channels, outputs)
        self.outer = Projection(channels, outputs) if stride > 1 else nn.Identity() if channels == outputs else None

    def forward(self, x: Features) -> Features:
        y = self.temporal((self.norm(self.graph(x)) + self.inner(x)).relu_())
        y = relu(y) if self.rectified else y
        return relu(y) if self.outer is None else (y + self.outer(every(x, self.stride))).relu_()


def levels(
    graph: Callable[[int, int], nn.Module], channels: int, width: int, blocks: Sequence[int], rectified: bool = False
) -> nn.Sequential:
    """`graph` makes a graph convolution from its numbers of input and output channels."""
    made = nn.Sequential()
    for level, count in enumerate(blocks):
        for index in range(count):
            outputs, stride = width * 2**level, 2 if level and not index else 1
            made.append(Block(graph(channels, outputs), channels, outputs, stride, rectified))
            channels = outputs
    return made
