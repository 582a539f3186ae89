"""The PyTorch path: the reductions of torch's real batch norm on 2C columns, merged in pairs."""

import torch
from torch import Tensor

from complextorch_fast.modulation.models.shared_norm.job import Job


def forward(job: Job, bias: Tensor, residual: Tensor | None) -> None:
    input, output = _rows(job.input), _rows(job.output)
    variance, mean = job.statistics
    if not job.frozen:
        means, variances = (each.view(-1, 2) for each in torch.batch_norm_update_stats(input, None, None, 0))
        mean.copy_(means.mean(1))
        variance.copy_(variances.mean(1)).add_((means[:, 0] - mean).square_()).add_(job.eps)
    gain = job.weight * variance.rsqrt()
    shift, gain = _columns(input, bias - mean * gain, gain)
    torch.addcmul(shift, input, gain, out=output)
    if residual is not None:
        output += _rows(residual)
    if job.relu:
        output.relu_()
    job.whitening.zero_()
    job.gates.zero_()


def backward(
    job: Job, grad: Tensor, grad_input: Tensor, grad_residual: Tensor | None
) -> tuple[Tensor, Tensor]:
    """Fills the given gradients, and returns those of the weight and the bias."""
    input, grad, result = _rows(job.input), _rows(grad), _rows(grad_input)
    if job.relu:
        gated = result if grad_residual is None else _rows(grad_residual)
        grad = torch.ops.aten.threshold_backward.grad_input(grad, _rows(job.output), 0, grad_input=gated)
    mean, scale = job.statistics[1], job.statistics[0].rsqrt()
    gain = job.weight * scale
    saved = _columns(input, mean, scale)
    _, *sums = torch.ops.aten.native_batch_norm_backward(
        grad, input, torch.ones_like(saved[0]), None, None, *saved, True, job.eps, (False, True, True)
    )
    grad_weight, grad_bias = (each.view(-1, 2).sum(1) for each in sums)
    share = gain / (-2 * len(input))
    slope = share * scale * grad_weight
    gain, slope, shift = _columns(input, gain, slope, share * grad_bias - slope * mean)
    if job.frozen:
        torch.mul(grad, gain, out=result)
    else:
        torch.addcmul(shift, grad, gain, out=result).addcmul_(input, slope)
    return grad_weight, grad_bias


def _rows(features: Tensor) -> Tensor:
    return torch.view_as_real(features.movedim(1, -1)).view(-1, 2 * features.shape[1])


def _columns(like: Tensor, *by_channel: Tensor) -> tuple[Tensor, ...]:
    return torch.stack(by_channel).to(like.dtype).repeat_interleave(2, 1).unbind()
