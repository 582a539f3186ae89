"""What every op promises, on every route and in both layouts."""

import math

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import complextorch_fast as ctf
from tests.contract.cases import CASES
from tests.rigs.compare import assert_matches_oracle, differentiate, poisoned_memory
from tests.rigs.routes import Route


def runs(cases, keep=lambda route: True):
    return [pytest.param(c, r, id=f"{c.name}-{r}") for c in cases for r in c.routes if keep(r)]


def runs_in_layouts(cases, keep=lambda route: True):
    return [
        pytest.param(*run.values, last, id=f"{run.id}-{'channels_last' if last else 'contiguous'}")
        for run in runs(cases, keep)
        for last in (False, True)
        if not last or (run.values[0].has_channels and len(run.values[0].shapes[0]) > 2)
    ]


THOROUGH = [case for case in CASES if case.thorough]


def arranged(case, route, last, precision=torch.float32):
    first, *rest = case.inputs(route.device, precision)
    return [ctf.channels_last(first) if last else first, *rest]


def random_grad(case, inputs):
    output = case.oracle(*(each.cpu() for each in inputs))
    return torch.randn(output.shape, dtype=output.dtype).to(inputs[0].device)


def check(case, route, inputs, grad):
    before = [each.clone() for each in inputs]
    with route.taken(), poisoned_memory():
        results = assert_matches_oracle(case.function, case.oracle, inputs, grad)
    assert all(map(torch.equal, inputs, before)), "an input was written to"
    return results


def every_other(tensor):
    if tensor.dim() == 0:
        return tensor
    spaced = tensor.new_full((*tensor.shape[:-1], 2 * tensor.shape[-1] + 1), torch.nan)
    return spaced[..., 1::2].copy_(tensor)


def misaligned(tensor):
    shifted = tensor.new_full((tensor.numel() + 2,), torch.nan)
    return shifted.as_strided(tensor.shape, tensor.stride(), 1).copy_(tensor)


def reversed_axes(tensor):
    order = list(reversed(range(tensor.dim())))
    return tensor.permute(order).contiguous().permute(order)


AWKWARD = {
    "sliced": every_other,
    "misaligned": misaligned,
    "permuted": reversed_axes,
    "conjugated": torch.conj,
    "negated": torch._neg_view,
}


@pytest.mark.parametrize(("case", "route", "last"), runs_in_layouts(CASES))
def test_values_gradients_and_layout(case, route, last):
    inputs = arranged(case, route, last)
    grad = random_grad(case, inputs)
    output = check(case, route, inputs, ctf.channels_last(grad) if last else grad)["output"]
    if case.has_channels:
        stays_last = last and not inputs[0].is_contiguous()
        assert (output.movedim(1, -1) if stays_last else output).is_contiguous()


@pytest.mark.parametrize(("case", "route"), runs(CASES, lambda route: route.path != "kernel"))
def test_double_precision(case, route):
    inputs = arranged(case, route, False, torch.float64)
    check(case, route, inputs, random_grad(case, inputs))


@pytest.mark.parametrize("form", AWKWARD)
@pytest.mark.parametrize(("case", "route", "last"), runs_in_layouts(THOROUGH))
def test_awkward_tensors(case, route, last, form):
    inputs = arranged(case, route, last)
    grad = random_grad(case, inputs)
    check(case, route, [AWKWARD[form](each) for each in inputs], AWKWARD[form](grad))


@pytest.mark.parametrize(("case", "route", "last"), runs_in_layouts(THOROUGH))
def test_expanded_input(case, route, last):
    first, *rest = arranged(case, route, last)
    inputs = [first[:1].expand(first.shape), *rest]
    check(case, route, inputs, random_grad(case, inputs))


@pytest.mark.parametrize(("case", "route", "last"), runs_in_layouts(THOROUGH))
def test_stride_zero_gradient_equals_a_dense_one(case, route, last):
    inputs = arranged(case, route, last)
    row = random_grad(case, inputs)[:1]
    expanded = row.expand(inputs[0].shape[0], *row.shape[1:])
    check(case, route, inputs, expanded)
    with route.taken():
        summed = differentiate(case.function, inputs)
        dense = differentiate(case.function, inputs, torch.ones_like(summed["output"]))
    torch.testing.assert_close(summed, dense)


@pytest.mark.parametrize(("case", "route"), runs(THOROUGH))
def test_empty_batch(case, route):
    first, *rest = arranged(case, route, False)
    with route.taken(), poisoned_memory():
        results = differentiate(case.function, [first[:0], *rest])
    assert results.pop("output").shape == (0, *random_grad(case, [first, *rest]).shape[1:])
    assert not any(grad.any() for grad in results.values())


@pytest.mark.parametrize(("case", "route"), runs(THOROUGH))
def test_nan_in_gives_nan_out(case, route):
    inputs = arranged(case, route, False)
    inputs[0][(0,) * inputs[0].dim()] = torch.nan
    expected = case.oracle(*(each.cpu() for each in inputs)).isnan()
    with route.taken():
        assert case.function(*inputs).isnan().cpu()[expected].all()


@pytest.mark.parametrize(("case", "route", "last"), runs_in_layouts(THOROUGH))
def test_output_can_be_changed_in_place(case, route, last):
    inputs = [each.requires_grad_() for each in arranged(case, route, last)]
    with route.taken():
        output = case.function(*inputs)
    expected = output.detach() * 2
    assert torch.equal(output.mul_(2), expected)


def is_small(case):
    return all(math.prod(getattr(shape, "shape", shape)) <= 2**12 for shape in case.shapes)


@pytest.mark.parametrize("case", [*filter(is_small, CASES)], ids=lambda case: case.name)
def test_formula_and_second_derivatives(case):
    route = Route(case.routes[-1].device)
    inputs = tuple(arranged(case, route, False, torch.float64))
    grad, directions = random_grad(case, inputs), tuple(map(torch.randn_like, inputs))

    def second(function, device):
        leaves = [each.detach().to(device).requires_grad_() for each in (*inputs, grad)]
        output = function(*leaves[:-1])
        first = torch.autograd.grad(output, leaves[:-1], leaves[-1], create_graph=True)
        total = sum(
            (each.conj() * d.to(device)).real.sum() for each, d in zip(first, directions, strict=True)
        )
        return output, *first, *torch.autograd.grad(total, leaves, materialize_grads=True)

    def first(*inputs):
        output, pull = torch.func.vjp(case.function, *inputs)
        return output, *pull(grad)

    expected = second(case.oracle, "cpu")
    with ctf.force("torch"):
        torch.testing.assert_close(second(case.function, route.device), expected, check_device=False)
    values, (tangent, *curvatures) = torch.func.jvp(first, inputs, directions)
    torch.testing.assert_close((*values, *curvatures, tangent), expected, check_device=False)


class RegisteredCalls(TorchDispatchMode):
    """Collects the calls that reach our registered ops."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func.namespace == "complextorch_fast":
            self.calls.append((func, args))
        return func(*args, **(kwargs or {}))


@pytest.mark.parametrize(("case", "route", "last"), runs_in_layouts(THOROUGH))
def test_registered_ops(case, route, last):
    inputs = arranged(case, route, last)
    grad = random_grad(case, inputs)
    with route.taken():
        with RegisteredCalls() as seen:
            assert_matches_oracle(case.function, case.oracle, inputs, grad)
        assert seen.calls
        for op, args in seen.calls:
            constants = [each.detach() if isinstance(each, torch.Tensor) else each for each in args]
            torch.library.opcheck(op, constants, test_utils=("test_schema", "test_faketensor"))


@pytest.mark.parametrize(("case", "route"), runs(THOROUGH, lambda route: route.algorithm is None))
def test_opcheck_with_autograd(case, route):
    inputs = [each.requires_grad_() for each in arranged(case, route, False)]
    with route.taken():
        with RegisteredCalls() as seen:
            case.function(*inputs)
        assert seen.calls
        for op, args in seen.calls:
            torch.library.opcheck(op, [as_leaf(each) for each in args])


def as_leaf(value):
    if not isinstance(value, torch.Tensor):
        return value
    return value.detach().requires_grad_(value.requires_grad)


@pytest.mark.parametrize(("case", "route"), runs(THOROUGH, lambda route: route.path is None))
def test_compiles_to_one_graph(case, route):
    torch.compiler.reset()
    compiled = torch.compile(lambda *inputs: case.function(*inputs), fullgraph=True, backend="aot_eager")
    inputs = arranged(case, route, False)
    assert_matches_oracle(compiled, case.oracle, inputs, random_grad(case, inputs))
