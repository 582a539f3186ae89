"""Running a function forward and backward, and judging its error by that of the plain formula."""

import contextlib

import torch

ERROR_MULTIPLE = 4


def cast(tensor, precision):
    if tensor.is_complex():
        return tensor.to(precision.to_complex())
    return tensor.to(precision) if tensor.is_floating_point() else tensor


def differentiate(function, inputs, grad=None):
    """``{"output": ..., "grad 0": ...}``. Without ``grad`` the output is summed, a stride-0 gradient."""
    leaves = [each.detach().requires_grad_(each.is_complex() or each.is_floating_point()) for each in inputs]
    output = function(*leaves)
    grad = output.new_ones(()).expand(output.shape) if grad is None else grad
    wanted = {f"grad {index}": leaf for index, leaf in enumerate(leaves) if leaf.requires_grad}
    grads = torch.autograd.grad(output, list(wanted.values()), grad, materialize_grads=True)
    return {"output": output.detach(), **dict(zip(wanted, grads, strict=True))}


def by_oracle(oracle, inputs, grad, precision=torch.float64):
    grad = None if grad is None else cast(grad.cpu(), precision)
    return differentiate(oracle, [cast(each.cpu(), precision) for each in inputs], grad)


def relative_error(actual, exact):
    """The largest error, as a share of the largest exact value."""
    if exact.numel() == 0:
        return 0.0
    return ((actual.cpu() - exact).abs().max() / exact.abs().max().clamp_min(1e-300)).item()


def assert_matches_oracle(function, oracle, inputs, grad=None):
    """Hold the output and each gradient to a small multiple of the oracle's own error at that precision."""
    precision = inputs[0].dtype.to_real()
    actual = differentiate(function, inputs, grad)
    exact = by_oracle(oracle, inputs, grad)
    rounded = by_oracle(oracle, inputs, grad, torch.float32)
    for name, value in actual.items():
        assert value.shape == exact[name].shape, name
        assert value.dtype == cast(exact[name], precision).dtype, name
        # In units of eps. The oracle can be exact by luck, and nothing can be held to that.
        own = max(relative_error(rounded[name], exact[name]) / torch.finfo(torch.float32).eps, 2)
        if precision == torch.float64:
            own *= 2  # The oracle rounds too, as much as we do.
        error = relative_error(value, exact[name]) / torch.finfo(precision).eps
        assert error <= ERROR_MULTIPLE * own, f"{name}: {error:.3g} eps, against the oracle's {own:.3g}"
    return actual


@contextlib.contextmanager
def poisoned_memory():
    """Fill every ``torch.empty`` with NaN, so that an element which is never written shows."""
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)
