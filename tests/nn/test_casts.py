"""Casts change precision and nothing else."""

import pytest
import torch

from complextorch_fast import nn

pytestmark = pytest.mark.filterwarnings("ignore:Complex modules")

CASTS = {
    "double": (lambda model: model.double(), torch.float64),
    "complex128": (lambda model: model.to(torch.complex128), torch.float64),
    "float64": (lambda model: model.to("cpu", torch.float64), torch.float64),
    "there and back": (lambda model: model.double().float(), torch.float32),
    "float32": (lambda model: model.to(torch.float32), torch.float32),
    "complex64": (lambda model: model.to(torch.complex64), torch.float32),
    "half": (lambda model: model.half(), torch.float32),
    "bfloat16": (lambda model: model.to(torch.bfloat16), torch.float32),
    "type": (lambda model: model.type(torch.float64), torch.float64),
    "channels_last": (lambda model: model.to(memory_format=torch.channels_last), torch.float32),
    "shared": (lambda model: model.share_memory(), torch.float32),
}


@pytest.mark.parametrize("name", CASTS)
def test_no_value_is_lost(name):
    cast, precision = CASTS[name]
    model = torch.nn.Sequential(nn.Conv2d(2, 3, 2), nn.BatchNorm2d(3), nn.Linear(3, 2))
    input = torch.randn(4, 2, 4, 4, dtype=torch.complex64)
    model(input).abs().sum().backward()
    before = {key: value.clone() for key, value in model.state_dict().items()}
    expected = model.eval()(input)
    for key, value in cast(model).state_dict().items():
        if before[key].is_complex() or before[key].is_floating_point():
            assert value.dtype == (precision.to_complex() if before[key].is_complex() else precision), key
        assert (value == before[key]).all(), key
    assert all(each.grad.dtype == each.dtype for each in model.parameters())
    actual = model(input.to(precision.to_complex()))
    torch.testing.assert_close(actual.cfloat(), expected)


def test_moves_reach_complex_parameters():
    assert nn.Linear(2, 2).share_memory().weight.is_shared()
    layer = nn.Linear(2, 2, device="meta").to_empty(device="cpu")
    assert (layer.weight.device.type, layer.weight.dtype) == ("cpu", torch.complex64)


def test_dtype_argument():
    assert nn.Conv1d(1, 1, 1, dtype=torch.complex128).weight.dtype == torch.complex128
    assert nn.Linear(1, 1, dtype=None).weight.dtype == torch.complex64
    with pytest.raises(ValueError, match="dtype must be complex64 or complex128"):
        nn.Linear(1, 1, dtype=torch.float16)
