import argparse
import os

import pytest
import torch
from safetensors.torch import load_file
from torch import nn

from mvh_models import UserError
from mvh_models.io.state_dicts import as_safetensors, load_strictly, read_state_dict


class Call:
    def __init__(self, function, argument):
        self.call = function, (argument,)

    def __reduce__(self):
        return self.call


def touch(path):
    path.touch()


@pytest.mark.parametrize("layout", ["flat", "lightning", "with arguments", "before torch 1.6"])
def test_published_layouts_convert_once_with_tied_and_strided_weights(tmp_path, layout):
    weight = torch.arange(6.0).reshape(2, 3)
    tensors = {"a": weight, "tied": weight, "turned": weight.T, "row": weight[1], "count": torch.tensor(3)}
    content = {
        "lightning": {"state_dict": tensors, "epoch": 3, "callbacks": {Call: {"best": torch.ones(1)}}},
        "with arguments": {"model": tensors, "args": argparse.Namespace(model="Net()")},
    }.get(layout, tensors)
    path = tmp_path / "published.ckpt"
    torch.save(content, path, _use_new_zipfile_serialization=layout != "before torch 1.6")
    converted = as_safetensors(path)
    torch.testing.assert_close(load_file(converted), tensors)
    made = converted.stat().st_ino
    assert as_safetensors(path).stat().st_ino == made
    assert as_safetensors(converted) == converted
    torch.save({"new": weight}, path)
    assert list(load_file(as_safetensors(path))) == ["new"]


def test_code_in_a_pickle_is_not_run(tmp_path):
    path, mark = tmp_path / "weights.pt", tmp_path / "mark"
    torch.save({"a": torch.ones(1), "call": Call(touch, mark)}, path)
    assert list(read_state_dict(path)) == ["a"]
    torch.save({"a": torch.ones(1), "call": Call(os.mkdir, str(mark))}, path)
    with pytest.raises(UserError, match="never run"):
        read_state_dict(path)
    assert not mark.exists()


def test_an_unusable_file_is_named(tmp_path):
    path = tmp_path / "weights.pt"
    torch.save({"G": {"a": torch.ones(1)}, "D": {}}, path)
    with pytest.raises(UserError, match="Its entries are: G, D"):
        as_safetensors(path)
    os.truncate(path, 300)
    with pytest.raises(UserError, match=r"Cannot read .*weights\.pt"):
        as_safetensors(path)


def test_strict_loading_names_the_keys():
    layer, weight = nn.Linear(2, 2), torch.ones(2, 2)
    with pytest.raises(UserError, match=r"file does not fit.*missing bias; left over extra"):
        load_strictly(layer, {"weight": weight, "extra": weight}, "file")
    with pytest.raises(UserError, match="size mismatch for bias"):
        load_strictly(layer, {"weight": weight, "bias": weight}, "file")
    load_strictly(layer, {"weight": weight, "bias": weight[0]}, "file")
    assert layer(torch.ones(2)).tolist() == [3, 3]
