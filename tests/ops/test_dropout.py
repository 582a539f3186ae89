import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import complextorch_fast as ctf
from complextorch_fast import nn
from tests.rigs.compare import differentiate
from tests.rigs.routes import KERNEL_DEVICE

LAYERS = {
    "split": (nn.Dropout, (6, 5, 4)),
    "shared": (lambda *args: nn.Dropout(*args, shared_mask=True), (6, 5, 4)),
    "1d": (nn.Dropout1d, (6, 5, 4)),
    "2d": (nn.Dropout2d, (6, 5, 4, 3)),
    "3d": (nn.Dropout3d, (6, 5, 4, 3, 2)),
}
each_layer = pytest.mark.parametrize(("build", "shape"), LAYERS.values(), ids=LAYERS)


def randn(*shape):
    return torch.randn(shape, dtype=torch.complex64, device=KERNEL_DEVICE)


def dropped(layer, *shape):
    return torch.view_as_real(layer(randn(*shape))) == 0


@pytest.mark.parametrize("p", [0.01, 0.3, 0.9])
def test_each_part_has_its_own_mask(p):
    zero = dropped(nn.Dropout(p), 200_000)
    assert zero.float().mean(0).tolist() == pytest.approx([p, p], abs=0.004)
    assert zero.all(1).float().mean().item() == pytest.approx(p * p, abs=0.004)


def test_a_shared_mask_keeps_the_phase():
    zero = dropped(nn.Dropout(0.3, shared_mask=True), 200_000)
    assert torch.equal(zero[:, 0], zero[:, 1])
    assert zero.float().mean().item() == pytest.approx(0.3, abs=0.004)


@pytest.mark.parametrize(
    ("layer", "leading", "spatial"),
    [
        (nn.Dropout1d, (100, 100), (3,)),
        (nn.Dropout1d, (10_000,), (3,)),
        (nn.Dropout2d, (100, 100), (3, 2)),
        (nn.Dropout2d, (100, 100), (3,)),
        (nn.Dropout3d, (100, 100), (3, 2, 2)),
        (nn.Dropout3d, (10_000,), (3, 2, 2)),
    ],
)
def test_whole_channels_are_dropped(layer, leading, spatial):
    zero = dropped(layer(0.3), *leading, *spatial).flatten(len(leading))
    assert torch.equal(zero.all(-1), zero.any(-1))
    assert zero.float().mean().item() == pytest.approx(0.3, abs=0.02)
    assert zero.any(0).all()
    assert not zero.all(0).any()


@each_layer
@given(p=st.floats(0, 0.95), last=st.booleans(), double=st.booleans())
def test_value_and_gradient_share_one_scaled_mask(build, shape, p, last, double):
    z, grad = (randn(*shape).to(torch.complex128 if double else torch.complex64) for _ in range(2))
    z = ctf.channels_last(z) if last else z
    found = differentiate(build(p), [z], grad.conj())
    kept = torch.view_as_real(found["output"]) != 0
    for actual, source in (
        (found["output"], z),
        (found["grad 0"].resolve_conj(), grad.conj().resolve_conj()),
    ):
        torch.testing.assert_close(torch.view_as_real(actual), torch.view_as_real(source) * kept / (1 - p))
    assert found["output"].stride() == z.stride()


@each_layer
def test_nothing_and_everything(build, shape):
    z = randn(*shape)
    assert build(0.5).eval()(z) is z
    assert build(0)(z) is z
    assert not any(each.any() for each in differentiate(build(1), [z]).values())


@pytest.mark.parametrize("arrange", [torch.clone, ctf.channels_last, lambda z: z.clone().conj()])
@each_layer
def test_in_place_equals_out_of_place(build, shape, arrange):
    def run(z, inplace):
        torch.manual_seed(1)
        output = build(0.5, inplace)(given := arrange(z))
        assert (output is given) == inplace
        return output

    z = randn(*shape)
    torch.testing.assert_close(*(differentiate(lambda z, i=i: run(z, i), [z]) for i in (True, False)))


@each_layer
def test_compiles_to_one_graph(build, shape):
    torch.compiler.reset()
    z = randn(*shape)
    output = torch.compile(build(0.5), fullgraph=True, backend="aot_eager")(z)
    assert set((output.real / z.real).unique().tolist()) == {0, 2}


def test_bad_arguments():
    with pytest.raises(ValueError, match="p must be from 0 to 1"):
        nn.Dropout(1.5)
    with pytest.raises(RuntimeError, match="input must have 4 or 5 dimensions"):
        nn.Dropout3d()(randn(2, 3))
