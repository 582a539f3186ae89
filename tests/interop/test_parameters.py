"""``real_parameters``, and the tools that need it."""

import copy
import pickle

import complextorch.nn as ct
import pytest
import torch
from torch.nn.utils import parametrizations

import complextorch_fast as ctf
from complextorch_fast import nn
from tests.interop.helpers import C64, NETWORKS, close, randn, sequential


def network(library=nn):
    layers = library.Conv1d(2, 4, 3, bias=False), library.BatchNorm1d(4), library.CTanh()
    return sequential(*layers, library.Linear(6, 3))


def loss(model, z):
    return (model(z) - 1).abs().square().mean()


def test_fused_adamw_a_grad_scaler_and_clipping_by_value_train_as_their_formulas_say():
    plain, z = network(), randn(8, 2, 8)
    model = copy.deepcopy(plain)
    assert ctf.real_parameters(model) is model
    assert not any(each.is_complex() for each in model.parameters())
    reference = torch.optim.AdamW(plain.parameters(), 0.01)
    fused, scaler = torch.optim.AdamW(model.parameters(), 0.01, fused=True), torch.amp.GradScaler("cpu")
    for _ in range(4):
        reference.zero_grad()
        loss(plain, z).backward()
        for each in plain.parameters():
            (torch.view_as_real(each.grad) if each.is_complex() else each.grad).clamp_(-0.02, 0.02)
        reference.step()

        fused.zero_grad()
        scaler.scale(loss(model, z)).backward()
        scaler.unscale_(fused)
        torch.nn.utils.clip_grad_value_(model.parameters(), 0.02)
        scaler.step(fused)
        scaler.update()
    close(model(z), plain(z))
    torch.testing.assert_close(ctf.complex_parameters(model).state_dict(), plain.state_dict())


def test_ties_frozen_parameters_and_gradients_are_kept_there_and_back():
    plain = sequential(nn.Linear(3, 3), torch.nn.Linear(3, 3, **C64))
    plain[1].weight = plain[0].weight
    plain[0].alias = plain[0].weight
    plain[1].bias.requires_grad_(False)
    model, z = copy.deepcopy(plain), randn(4, 3)
    loss(model, z).backward()
    ctf.real_parameters(ctf.real_parameters(model))
    assert [each.requires_grad for each in model.parameters()] == [True] * 4 + [False] * 2
    for each, passes in ((plain, 2), (model, 1)):
        for _ in range(passes):
            loss(each, z).backward()
        torch.optim.SGD(each.parameters(), 0.1).step()
    close(model[1].weight, plain[1].weight)

    ctf.complex_parameters(model)
    assert model[1].weight is model[0].weight is model[0].alias
    assert [each.requires_grad for each in model.parameters()] == [True, True, False]
    close(pickle.loads(pickle.dumps(model))(z), plain(z))


def test_it_loads_its_own_state_a_complex_one_and_complextorchs():
    z = randn(8, 2, 8)
    for saved in (ctf.real_parameters(network()), network(), network(ct)):
        model = copy.deepcopy(ctf.real_parameters(network()))
        model.load_state_dict(saved.state_dict())
        close(model(z), saved(z))
    with pytest.raises(RuntimeError, match="size mismatch"):
        ctf.real_parameters(nn.Linear(2, 3)).load_state_dict(nn.Linear(3, 2).state_dict())


def test_a_copy_is_independent():
    model, z = ctf.real_parameters(network()), randn(8, 2, 8)
    close(ctf.complex_parameters(copy.deepcopy(model))(z), model(z))


@pytest.mark.parametrize("cast", [torch.nn.Module.double, lambda model: model.to(torch.complex128)])
def test_casts_keep_the_parts_real(cast):
    plain, z = network(), randn(8, 2, 8, dtype=torch.complex128)
    model = cast(ctf.real_parameters(copy.deepcopy(plain)))
    assert {each.dtype for each in model.parameters()} == {torch.float64}
    close(model(z), cast(plain)(z), 1e-12)


@pytest.mark.parametrize("make", NETWORKS.values(), ids=NETWORKS)
def test_it_goes_with_accelerate_in_either_order(make):
    plain, z = make(), randn(8, 2, 6, 6)
    for first, second in ((ctf.accelerate, ctf.real_parameters), (ctf.real_parameters, ctf.accelerate)):
        model = second(first(copy.deepcopy(plain)))
        assert list(ctf.acceleration_report(model).left) == ["3"]
        assert not any(each.is_complex() for each in model.parameters())
        close(model(z), plain(z))


class Holders(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.own = torch.nn.Parameter(randn())
        self.listed = torch.nn.ParameterList([randn(3)])
        self.named = torch.nn.ParameterDict({"scale": randn(3).conj()})
        self.normed = parametrizations.spectral_norm(nn.Linear(3, 3))

    def forward(self, z):
        return self.normed(z) * self.own + self.listed[0] * self.named["scale"]


def test_parameters_in_any_holder_and_under_another_parametrization():
    plain, z = Holders().eval(), randn(2, 3)
    model = ctf.real_parameters(copy.deepcopy(plain))
    assert not any(each.is_complex() for each in model.parameters())
    close(model(z), plain(z))
    loss(model, z).backward()
    assert all(each.grad is not None for each in model.parameters())
    torch.testing.assert_close(ctf.complex_parameters(model).state_dict(), plain.state_dict())


def test_a_lazy_layer_is_refused_before_anything_changes():
    model = sequential(nn.Linear(2, 2), torch.nn.LazyLinear(2, **C64))
    with pytest.raises(ValueError, match=r"1\.weight has no shape yet"):
        ctf.real_parameters(model)
    assert type(model[0]) is nn.Linear
