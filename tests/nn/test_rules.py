"""The rules that every layer keeps. ``rule_cases`` lists the layers, and ``RULES`` the rules."""

import copy

import pytest
import torch

import complextorch_fast as ctf
from tests.contract.test_contract import every_other
from tests.nn.rule_cases import CASES
from tests.rigs.compare import relative_error

# From subnormal up. Between 1e-23 and 1e-19, and past 1e19, a square leaves float32's normal range.
MODULI = (1e-44, 1e-39, 1e-30, 1e-21, 1e-10, 1e2, 1e10, 1e15, 1e20, 1e30)
# A little under float32's largest number, since a sum's terms may be larger than the sum.
REPRESENTABLE = 1e36


class Subject:
    """A case's layer on one route, with ordinary inputs for it."""

    def __init__(self, case, route):
        self.case, self.route = case, route
        self.layer = case.build().to(route.device)
        self.inputs = [torch.randn(shape, dtype=torch.complex64).to(route.device) for shape in case.shapes]

    def run(self, inputs, layer=None):
        """The output and every gradient, by name, in training mode and from the first state."""
        layer = layer or copy.deepcopy(self.layer)
        leaves = {f"input {index}": each.detach().requires_grad_() for index, each in enumerate(inputs)}
        torch.manual_seed(1)
        output = layer(*leaves.values())
        steps = torch.arange(1, output.numel() + 1, device=output.device).view(output.shape)
        grad = torch.complex(steps.cos(), (2 * steps).sin()) if output.is_complex() else steps.cos()
        leaves |= dict(layer.named_parameters())
        grads = torch.autograd.grad(output, list(leaves.values()), grad.to(output.dtype), allow_unused=True)
        found = {name: each for name, each in zip(leaves, grads, strict=True) if each is not None}
        return {"output": output.detach(), **found}

    def run_in_double(self, inputs):
        return self.run([each.cpu().cdouble() for each in inputs], copy.deepcopy(self.layer).cpu().double())

    def zeros(self):
        return [torch.zeros_like(each) for each in self.inputs]


def representable(tensor):
    return bool((tensor.abs() < REPRESENTABLE).all())


def extreme_inputs(subject):
    moduli = [modulus for modulus in MODULI if modulus <= subject.case.largest]
    yield "zero", subject.zeros()
    yield "half zero", [each * (torch.rand_like(each.real) < 0.5) for each in subject.inputs]
    for modulus in moduli:
        yield modulus, [(each.cdouble() * (modulus / 3)).cfloat() for each in subject.inputs]
    table = torch.tensor([0, 1, *moduli[2:]], device=subject.inputs[0].device)
    yield "mixed", [each.sgn() * table[torch.randint(len(table), each.shape)] for each in subject.inputs]


def stays_finite(subject):
    """Double precision, where these moduli are nothing special, says which results float32 can hold."""
    for label, inputs in extreme_inputs(subject):
        with subject.route.taken():
            results = subject.run(inputs)
        if all(each.isfinite().all() for each in results.values()):
            continue
        exact = subject.run_in_double(inputs)
        assert all(each.isfinite().all() for each in exact.values()), f"double precision at {label}"
        if representable(exact["output"]):
            for name, value in results.items():
                assert value.isfinite().all() or not representable(exact[name]), f"{name} at {label}"


def is_right_at_zero(subject):
    with subject.route.taken():
        results = subject.run(subject.zeros())
    if subject.case.at_zero == "jump":
        assert not results["output"].any()
        assert not results["input 0"].any()
    elif subject.case.at_zero == "smooth":
        for name, limit in subject.run_in_double([each * 1e-14 for each in subject.inputs]).items():
            tolerance = 1e-5 * max(1, limit.abs().max().item())
            torch.testing.assert_close(results[name].cpu().to(limit.dtype), limit, rtol=0, atol=tolerance)
    else:
        assert all(each.isfinite().all() for each in results.values())


def passes_nan_on(subject):
    first, *rest = subject.inputs
    for nan in (complex(torch.nan, 1), complex(-1, torch.nan)):
        first.view(-1)[first[0].numel() // 2] = nan
        with subject.route.taken():
            assert subject.layer.eval()(first, *rest).isnan().any()


def leaves_its_input_alone(subject):
    before = [each.clone() for each in subject.inputs]
    with subject.route.taken():
        subject.run(subject.inputs)
    assert all(map(torch.equal, subject.inputs, before))


def keeps_samples_apart(subject):
    layer = subject.layer.eval()
    with subject.route.taken():
        together = layer(*subject.inputs)[:1]
        alone = layer(*(each[:1] for each in subject.inputs))
        beside_others = layer(*(torch.cat([each[:1], 100 * each[1:] + 7]) for each in subject.inputs))[:1]
    torch.testing.assert_close(alone, together)
    torch.testing.assert_close(beside_others, together)


def takes_one_unbatched_sample(subject):
    layer = subject.layer.eval()
    with subject.route.taken():
        batched = subject.run([each[:1] for each in subject.inputs], layer)
        unbatched = subject.run([each[0] for each in subject.inputs], layer)
    if subject.case.per_sample:
        assert unbatched["output"].shape == batched["output"].shape[1:]
    for name, value in unbatched.items():
        torch.testing.assert_close(value.flatten(), batched[name].flatten())


def takes_an_empty_batch(subject):
    with subject.route.taken():
        full = subject.run(subject.inputs)["output"]
        results = subject.run([each[:0] for each in subject.inputs])
    assert results.pop("output").shape == ((0, *full.shape[1:]) if full.dim() else ())
    assert not any(grad.any() for grad in results.values())


def takes_views(subject):
    for view in (every_other, lambda z: z[:1].expand(z.shape), torch.conj):
        views = [view(each) for each in subject.inputs]
        with subject.route.taken():
            results = subject.run(views)
            expected = subject.run([each.resolve_conj().contiguous() for each in views])
        for name, value in results.items():
            assert relative_error(value, expected[name].cpu()) < 1e-4, name


def gives_gradients_that_optimizers_take(subject):
    """Adam takes real views, which a lazily conjugated gradient has none of."""
    for route in (subject.route.taken(), ctf.force("torch")):
        with route:
            assert not any(each.is_conj() for each in subject.run(subject.inputs).values())


def refuses_wrong_input(subject):
    case, layer = subject.case, subject.layer
    first, *rest = subject.inputs
    wrong = [] if case.takes_real else [[first.real, *rest]]
    if any(parameter.is_complex() for parameter in layer.parameters()):
        wrong.append([each.cdouble() for each in subject.inputs])
    if case.wrong_shapes:
        wrong.append([first.new_ones(shape) for shape in case.wrong_shapes])
    if rest or list(layer.parameters()):
        wrong.append([first.to("meta"), *rest])
    before = copy.deepcopy(layer.state_dict())
    for inputs in wrong:
        with subject.route.taken(), pytest.raises((RuntimeError, ValueError), match=r"input|estimate|query"):
            layer(*inputs)
    torch.testing.assert_close(layer.state_dict(), before, rtol=0, atol=0)


RULES = {
    stays_finite: lambda case: True,
    is_right_at_zero: lambda case: True,
    passes_nan_on: lambda case: True,
    leaves_its_input_alone: lambda case: True,
    keeps_samples_apart: lambda case: case.per_sample,
    takes_one_unbatched_sample: lambda case: case.unbatched,
    takes_an_empty_batch: lambda case: True,
    takes_views: lambda case: True,
    gives_gradients_that_optimizers_take: lambda case: True,
    refuses_wrong_input: lambda case: True,
}


@pytest.mark.parametrize(
    ("case", "route", "rule"),
    [
        pytest.param(case, route, rule, id=f"{case.name}-{route}-{rule.__name__}")
        for case in CASES
        for route in case.routes
        for rule, applies in RULES.items()
        if applies(case)
    ],
)
def test_layer_keeps_the_rule(case, route, rule):
    rule(Subject(case, route))
