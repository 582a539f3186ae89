"""The strict interpreter catches what Triton's own lets through."""

import pytest
import torch

from tests.rigs.routes import HAS_GPU

triton = pytest.importorskip("triton")
tl = triton.language
pytestmark = pytest.mark.skipif(HAS_GPU, reason="kernels run on the card")


@pytest.fixture(autouse=True)
def strict():
    from tests.rigs import interpreter

    interpreter.install()


@triton.jit
def copy(source, target, loaded, stored):
    index = tl.arange(0, 8)
    tl.store(target + index, tl.load(source + index, index < loaded, other=0), index < stored)


@triton.jit
def square(matrix, output, TYPE: tl.constexpr):
    offsets = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    tile = tl.load(matrix + offsets).to(TYPE)
    tl.store(output + offsets, tl.dot(tile, tile, input_precision="tf32"))


@pytest.mark.parametrize(("loaded", "stored", "access"), [(6, 5, "load"), (5, 6, "store")])
def test_one_element_too_many_is_caught(loaded, stored, access):
    source, target = torch.arange(8.0)[:5], torch.zeros(8)[:5]
    copy[(1,)](source, target, 5, 5)
    assert torch.equal(source, target)
    with pytest.raises(Exception, match=f"out-of-bounds {access}"):
        copy[(1,)](source, target, loaded, stored)


@pytest.mark.parametrize(
    ("dtype", "value", "seen_as"), [("float32", 1 + 3 * 2**-12, 1), ("bfloat16", 1 + 3 * 2**-9, 1 + 2**-7)]
)
def test_tf32_truncates_and_bfloat16_rounds(dtype, value, seen_as):
    output = torch.empty(16, 16)
    square[(1,)](torch.eye(16) * value, output, getattr(tl, dtype))
    assert torch.equal(output, torch.eye(16) * seen_as**2)
