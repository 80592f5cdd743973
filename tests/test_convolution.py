"""Winograd's convolutions against PyTorch's, in double precision."""

from copy import deepcopy

import pytest
import torch
from torch import nn
from torch.nn.functional import conv2d

from mvh_models.nn import convolution, winograd


def assert_near(found, expected):
    for got, want in zip(found, expected, strict=True):
        assert got.shape == want.shape
        assert (got - want).norm() < 1e-5 * want.norm()


def derivatives(convolve, *leaves):
    """The result, its gradients, and those of a penalty on them."""
    leaves = [leaf.clone().requires_grad_() for leaf in leaves]
    result = convolve(*leaves)
    first = torch.autograd.grad(result.square().sum(), leaves, create_graph=True)
    return result, *first, *torch.autograd.grad(sum(slope.square().mean() for slope in first), leaves)


@pytest.mark.parametrize("padding", [0, 1])
@pytest.mark.parametrize("shape", [(1, 1, 3, 3), (2, 5, 9, 14), (3, 33, 21, 7), (1, 8, 16, 64)])
def test_values_and_two_derivatives_match(shape, padding, monkeypatch):
    monkeypatch.setattr(winograd, "CHUNK", 2**11)
    torch.manual_seed(0)
    leaves = torch.randn(shape), torch.randn(6, shape[1], 3, 3), torch.randn(6)
    expected = derivatives(lambda *parts: conv2d(*parts, 1, padding), *(leaf.double() for leaf in leaves))
    assert_near(derivatives(lambda *parts: winograd.Winograd.apply(*parts, padding), *leaves), expected)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize(
    ("options", "taken"),
    [
        ({}, True),
        ({"padding": 1, "bias": False}, True),
        ({"padding": 1, "padding_mode": "reflect"}, True),
        ({"padding": 1, "stride": 2}, False),
        ({"padding": 1, "dilation": 2}, False),
        ({"padding": (1, 0)}, False),
        ({"padding": "same"}, False),
        ({"groups": 2}, False),
    ],
)
def test_a_quickened_network_is_the_same_network(options, taken, layout, monkeypatch):
    monkeypatch.setattr(convolution, "WINOGRAD", True)
    torch.manual_seed(0)
    stock = nn.Sequential(nn.Conv2d(128, 128, 3, **options), nn.SiLU(inplace=True)).to(memory_format=layout)
    quick, x = convolution.quickened(deepcopy(stock)), torch.randn(2, 128, 34, 33).to(memory_format=layout)
    results = [network(x) for network in (quick, stock)]
    assert results[0].stride() == results[1].stride()
    assert (not torch.equal(*results)) == taken
    for result in results:
        result.square().sum().backward()
    assert_near(*([y, *(p.grad for p in n.parameters())] for y, n in zip(results, (quick, stock), strict=True)))
    with torch.autocast("cpu", torch.bfloat16):
        assert quick[0](x[:1]).dtype == torch.bfloat16
