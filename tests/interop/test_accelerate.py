"""``accelerate`` on whole models: what it keeps, what it leaves alone, and what it reports."""

import copy
import io
import subprocess
import sys
from importlib import metadata

import complextorch.models as ct_models
import complextorch.nn as ct
import pytest
import torch
import torchcvnn.nn as cvnn
from complexPyTorch import complexLayers as cpt
from torch import nn
from torch.nn.utils import parametrizations, prune

import complextorch_fast as ctf
from complextorch_fast.interop import acceleration
from tests.interop.helpers import C64, NETWORKS, accelerated, close, randn, sequential, trained

each_network = pytest.mark.parametrize("make", NETWORKS.values(), ids=NETWORKS)


def ops(model, *inputs):
    return [line.partition(":")[0] for line in str(ctf.explain(model, *inputs)).splitlines()]


def train(model, optimizer, z, steps=3):
    for _ in range(steps):
        optimizer.zero_grad()
        model(z).abs().square().mean().backward()
        optimizer.step()


@each_network
def test_training_goes_on_as_it_would_have_with_the_same_optimizer(make):
    theirs, z = make(), randn(8, 2, 6, 6)
    ours = copy.deepcopy(theirs)
    runs = [(each, torch.optim.SGD(each.parameters(), 0.02, momentum=0.9)) for each in (theirs, ours)]
    for run in runs:
        train(*run, z)
    assert ctf.accelerate(ours) is ours
    for run in runs:
        train(*run, z)
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
    close(ours.eval()(z), theirs.eval()(z))
    assert ops(ours, z) == ["conv", "batch_norm", "matmul"]


@each_network
def test_checkpoints_load_both_ways(make):
    z = randn(8, 2, 6, 6)
    theirs, ours = trained(make(), z), ctf.accelerate(make()).eval()
    ours.load_state_dict(theirs.state_dict())
    close(ours(z), theirs(z))
    theirs.load_state_dict(trained(ours, z).state_dict())
    close(ours(z), theirs(z))


@each_network
def test_copies_pickles_and_a_second_call(make):
    z, file = randn(8, 2, 6, 6), io.BytesIO()
    model = ctf.accelerate(trained(make(), z))
    classes = [type(each) for each in model.modules()]
    torch.save(model, file)
    file.seek(0)
    for other in (copy.deepcopy(model), torch.load(file, weights_only=False), ctf.accelerate(model)):
        assert [type(each) for each in other.modules()] == classes
        assert torch.equal(other(z), model(z))


@each_network
def test_it_compiles_to_one_graph(make):
    z = randn(8, 2, 6, 6)
    theirs = make()
    ours = accelerated(theirs)
    torch.compiler.reset()
    close(torch.compile(ours, fullgraph=True, backend="aot_eager")(z), theirs(z))
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


@each_network
def test_the_meta_device_and_resetting(make):
    model = ctf.accelerate(make().to("meta"))
    assert all(each.is_meta for each in model.parameters())
    norm = model.to_empty(device="cpu")[1]
    norm.reset_parameters()
    torch.testing.assert_close(norm.weight, make()[1].weight)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")
def test_tracing_still_works_and_a_scripted_part_is_left():
    head, z = torch.jit.script(sequential(nn.Linear(3, 2))), randn(8, 2, 6, 6)
    theirs = sequential(NETWORKS["complextorch"](), ct.Mod(), head).eval()
    ours = accelerated(theirs)
    assert ctf.acceleration_report(ours).swapped == ["0.0", "0.1", "0.2", "0.4", "1"]
    close(torch.jit.trace(ours, z, check_trace=False)(2 * z), theirs(2 * z))


def test_double_precision():
    theirs = sequential(
        ct.Conv1d(2, 4, 3, dtype=torch.complex128),
        ct.BatchNorm1d(4),
        ct.CPReLU(),
        cvnn.BatchNorm1d(4, cdtype=torch.complex128),
        ct.LayerNorm(6),
    ).double()
    z = randn(5, 2, 8, dtype=torch.complex128)
    ours = accelerated(trained(theirs, z))
    close(ours(z), theirs(z), 1e-12)
    assert ops(ours, z) == ["conv", "batch_norm", "prelu", "batch_norm", "layer_norm"]


def test_modes_ties_and_frozen_parameters_stay():
    norm, first, second = ct.BatchNorm1d(4), ct.Linear(4, 4), nn.Linear(4, 4, **C64)
    second.weight = first.linear.weight
    second.bias.requires_grad_(False)
    model = sequential(first, norm, second, norm, cpt.ComplexBatchNorm1d(4).eval())
    before = [(id(each), each.requires_grad) for each in model.parameters()]
    modes, theirs, z = [each.training for each in model.modules()], copy.deepcopy(model), randn(9, 4)
    ctf.accelerate(model)
    assert [(id(each), each.requires_grad) for each in model.parameters()] == before
    assert [each.training for each in model.modules()] == modes
    assert isinstance(norm, ctf.nn.BatchNorm1d)
    assert isinstance(second, ctf.nn.Linear)
    close(model(z), theirs(z))
    torch.testing.assert_close(model.state_dict(), theirs.state_dict())


class Reaching(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.split = ct.Conv2d(2, 2, 1), cpt.ComplexConv2d(2, 2, 1)
        self.never_called = ct.Linear(2, 2)
        self.blocks = nn.ModuleDict({"act": ct.CPReLU()})
        self.plain_list = [self.conv]

    def forward(self, z):
        assert isinstance(self.conv, ct.Conv2d)
        assert isinstance(self.split, cpt.ComplexConv2d)
        penalty = sum(each.weight.abs().sum() for each in self.modules() if isinstance(each, nn.Conv2d))
        reached = self.conv.conv.weight.sum() + self.split.conv_i.bias[0] + self.never_called.linear.bias[0]
        output = self.blocks["act"](self.split(self.plain_list[0](z)))
        return output.view(len(z), -1) * self.blocks["act"].activation_r.weight + penalty + reached


def test_a_parent_may_reach_into_its_layers():
    model, z = Reaching(), randn(2, 2, 3, 3)
    close(accelerated(model)(z), model(z))
    assert ops(accelerated(model), z) == ["conv", "conv", "prelu"]


class Doubling(ct.Conv1d):
    def forward(self, input):
        return 2 * super().forward(input)


def with_hook(layer, part=""):
    layer.get_submodule(part).register_forward_hook(lambda module, inputs, output: 2 * output)
    return layer


def changed(layer, part, **attributes):
    for name, value in attributes.items():
        setattr(layer.get_submodule(part), name, value)
    return layer


def pruned():
    layer = cpt.ComplexLinear(6, 6)
    prune.random_unstructured(layer.fc_r, "weight", 0.5)
    return layer


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: Doubling(4, 4, 1), "subclass of Conv1d"),
        (lambda: with_hook(ct.BatchNorm1d(4)), "has hooks"),
        (lambda: with_hook(ct.Conv1d(4, 4, 1)), "has hooks"),
        (lambda: with_hook(ct.Conv1d(4, 4, 1), "conv"), "in its conv: it has hooks"),
        (lambda: with_hook(cvnn.CReLU(), "act_imag"), "its act_imag has hooks"),
        (pruned, "its fc_r has hooks"),
        (lambda: changed(ct.CTanh(), "", forward=torch.neg), "forward of its own"),
        (lambda: changed(ct.CTanh(), "", activation_i=nn.Identity()), "its activation_i is of a kind"),
        (lambda: changed(ct.CELU(), "activation_i", alpha=2.0), "differ in alpha"),
        (lambda: ct.gauss.Conv1d(4, 4, 3, padding=1, padding_mode="reflect"), "other values than zeros"),
        (lambda: ct.GeneralizedPolarActivation(nn.Tanh(), nn.Tanh()), "phase function"),
        (lambda: cvnn.LayerNorm(6), "across samples"),
        (lambda: cvnn.RMSNorm(6), "across samples"),
        (lambda: cvnn.MaxPool2d(2), "first channel"),
        (cvnn.zAbsReLU, "below its threshold"),
        (cpt.ComplexDropout, "twice"),
        (lambda: ct.wFMReLU(4), "rotation"),
        (lambda: ct.MagBatchNorm1d(4), "its own code runs"),
        (nn.Tanh, "no such layer"),
    ],
)
def test_what_is_left_alone_and_why(make, reason):
    model, z = sequential(make(), ct.Mod(), nn.Linear(6, 2)).eval(), randn(3, 4, 6)
    classes, expected = [type(each) for each in model[0].modules()], model[0](z)
    report = ctf.acceleration_report(ctf.accelerate(model))
    assert [type(each) for each in model[0].modules()] == classes
    assert torch.equal(model[0](z), expected)
    assert reason in report.left["0"]
    assert "not complex" in report.left["2"]
    assert report.swapped == ["1"]


def test_what_changes_after_the_swap_is_obeyed():
    theirs, z = sequential(cpt.ComplexLinear(6, 6), ct.CELU(), cvnn.CTanh()), randn(3, 6)
    ours = accelerated(theirs)
    for model in (theirs, ours):
        prune.l1_unstructured(model[0].fc_r, "weight", 0.5)
        model[0].fc_r.weight_orig.data.mul_(3)
        model[1].activation_i.alpha = 2.0
        model[2].act_real = nn.Identity()
    close(ours(z), theirs(z))
    assert ctf.acceleration_report(ours).swapped == []


def test_parametrized_layers_keep_their_parametrization():
    theirs, z = sequential(nn.Linear(6, 6, **C64), cpt.ComplexLinear(6, 6)), randn(3, 6)
    parametrizations.orthogonal(theirs[0])
    parametrizations.weight_norm(theirs[1].fc_r)
    ours = accelerated(theirs)
    close(ours(z), theirs(z))
    assert ops(ours, z) == ["matmul", "matmul"]
    assert not isinstance(theirs[0], ctf.nn.Linear)
    torch.nn.utils.parametrize.remove_parametrizations(ours[0], "weight")
    close(ours(z), theirs(z))


def test_an_unknown_release_is_left_alone_with_a_warning(monkeypatch):
    monkeypatch.setattr(metadata, "version", lambda name: "2.10.0")
    monkeypatch.setattr(acceleration, "unchecked_release", acceleration.unchecked_release.__wrapped__)
    with pytest.warns(UserWarning, match="no layer was swapped"):
        model = ctf.accelerate(ct.BatchNorm1d(2))
    assert "complextorch 2.10.0" in ctf.acceleration_report(model).left[""]


def test_a_failure_halfway_changes_nothing(monkeypatch):
    model, real = NETWORKS["complextorch"](), acceleration.swapped_class
    classes = [type(each) for each in model.modules()]
    monkeypatch.setattr(acceleration, "swapped_class", lambda cls: 1 / 0 if cls is ct.Linear else real(cls))
    with pytest.raises(ZeroDivisionError):
        ctf.accelerate(model)
    assert [type(each) for each in model.modules()] == classes
    with pytest.raises(TypeError, match="Module, but got OrderedDict"):
        ctf.accelerate(model.state_dict())


def test_the_printed_report(capsys):
    model = NETWORKS["torchcvnn"]()
    assert ctf.acceleration_report(model).left["0"] == "accelerate would swap it"
    ctf.accelerate(model, verbose=True)
    assert capsys.readouterr().out.splitlines() == [
        "0  torch.Conv2d           swapped",
        "1  torchcvnn.BatchNorm2d  swapped  fused with 2",
        "2  torchcvnn.CReLU        swapped  fused with 1",
        "3  torch.Flatten          left     we have no such layer",
        "4  torch.Linear           swapped",
        "4 swapped, 1 left",
    ]


@each_network
def test_fused_layers_are_still_right_apart(make):
    z, hidden = randn(8, 2, 6, 6), randn(8, 4, 4, 4)
    theirs = trained(make(), z)
    ours = accelerated(theirs)
    close(ours[:2](z), theirs[:2](z))
    close(ours[2:](hidden), theirs[2:](hidden))
    seen = []
    with nn.modules.module.register_module_forward_hook(lambda module, *_: seen.append(module)):
        ours(z)
    assert ours[2] in seen
    for model in (theirs, ours):
        model[1].register_forward_hook(lambda module, inputs, output: -output)
    close(ours(z), theirs(z))


def test_the_default_crelu_of_complextorch_now_trains():
    model = ctf.accelerate(sequential(ct.Linear(3, 3), ct.CReLU(), ct.BatchNorm1d(3), ct.CReLU()))
    model(randn(8, 3)).abs().sum().backward()
    assert model[0].linear.weight.grad.abs().sum() > 0


def test_our_own_layers_are_fused_and_can_still_be_folded_and_synchronised():
    z = randn(4, 2, 9)
    plain = trained(sequential(ctf.nn.Conv1d(2, 3, 3), ct.BatchNorm1d(3), ctf.nn.CReLU()), z)
    model = accelerated(plain)
    folded, synced = ctf.nn.fold_batch_norms(model), ctf.nn.SyncBatchNorm.convert_sync_batchnorm(model)
    assert isinstance(folded[0], ctf.nn.FoldedConv)
    assert isinstance(synced[1], ctf.nn.SyncBatchNorm)
    assert ops(synced, z) == ["conv", "batch_norm"]
    close(folded(z), plain(z))
    close(synced(z), plain(z))
    with pytest.raises(TypeError, match="forward of its own"):
        ctf.nn.SyncBatchNorm.convert_sync_batchnorm(ctf.accelerate(cvnn.BatchNorm1d(3)))


class Patches(nn.Conv2d):
    def forward(self, z):
        return super().forward(z).flatten(2).mT


def vit(**options):
    return ct_models.ViT(8, 4, 2, 3, dim=8, depth=2, heads=2, mlp_dim=12, **options)


@pytest.mark.parametrize(
    ("make", "shapes", "wanted"),
    [
        (vit, [(3, 2, 8, 8)], {"conv", "matmul", "attention", "layer_norm", "split_gelu"}),
        (lambda: vit(pos_encoding="rotary", softmax_on="real"), [(3, 2, 8, 8)], {"attention"}),
        (lambda: ct.GRU(4, 5, 2, bidirectional=True), [(3, 6, 4)], {"matmul", "split_tanh"}),
        (lambda: ct.LSTM(4, 5, batchnorm=True), [(3, 16, 4)], {"matmul", "batch_norm"}),
        (lambda: ct.Transformer(8, 2, 1, 1, 12, 0.0), [(2, 5, 8), (2, 4, 8)], {"attention"}),
        (lambda: ct.MaskedChannelAttention2d(4, act=ct.CTanh), [(3, 4, 5, 5)], {"conv"}),
        (lambda: ct.EfficientChannelAttention1d(8), [(3, 8, 5)], {"conv"}),
        (lambda: cvnn.ViT(Patches(2, 8, 4, 4, **C64), 2, 2, 8, 12), [(6, 2, 8, 8)], {"attention", "matmul"}),
    ],
)
def test_it_reaches_inside_composite_models(make, shapes, wanted):
    inputs = [randn(*shape) for shape in shapes]
    theirs = trained(make(), *inputs)
    ours = accelerated(theirs)
    assert wanted <= set(ops(ours, *inputs))
    for training in (False, True):
        outputs = [model.train(training)(*inputs) for model in (ours, theirs)]
        outputs = [each[0] if isinstance(each, tuple) else each for each in outputs]
        close(*outputs)
    for output in outputs:
        output.real.square().mean().backward()
    for actual, expected in zip(ours.parameters(), theirs.parameters(), strict=True):
        close(actual.grad, expected.grad, 1e-4)


def test_it_imports_none_of_the_libraries():
    script = """
import sys, torch, complextorch_fast as ctf
ctf.accelerate(torch.nn.Linear(2, 2, dtype=torch.complex64))
sys.exit(bool({"complextorch", "torchcvnn", "complexPyTorch", "cplxmodule"} & set(sys.modules)))
"""
    subprocess.run([sys.executable, "-c", script], check=True)
