"""A training step of ``dense_resnet35_c``, against the same network on its paper's complex convolution."""

from typing import Any, Literal

import torch
from torch import Tensor
from torch.nn import functional as F

from benchmarks.case import Case, Floor, Work
from benchmarks.precision import Precision
from benchmarks.sides import plain
from complextorch_fast import nn
from complextorch_fast.modulation import create_model
from complextorch_fast.modulation.models.deep import Concatenated, Residual
from complextorch_fast.modulation.models.shared_norm import SharedBatchNorm

SAMPLES = 128
COMPLEX_WEIGHTS = 2_140_736


def real_kernel(weight: Tensor) -> Tensor:
    return torch.stack([weight.imag, weight.real], 2) if weight.is_complex() else weight


def linear_combination(rows: Tensor, kernel: Tensor) -> Tensor:
    """A real 2 x k kernel (b; a) over the padded rows I and Q gives three: a I, b I + a Q, and b Q."""
    first, middle, last = F.conv2d(rows, kernel, padding=(1, kernel.shape[-1] // 2)).unbind(2)
    return torch.stack([first - last, middle], 2)


def on_rows(layer: Any, rows: Tensor, residual: Tensor | None = None) -> Tensor:
    """A part of a deep complex model on real (N, C, 2, L), in plain torch."""
    if isinstance(layer, nn.Conv1d):
        return linear_combination(rows, real_kernel(layer.weight))
    if isinstance(layer, torch.nn.Conv1d):
        return F.conv2d(rows, layer.weight.unsqueeze(2))
    if isinstance(layer, SharedBatchNorm):
        state = (layer.running_mean, layer.running_var, layer.weight, layer.bias)
        rows = F.batch_norm(rows, *state, layer.training)
        rows = rows if residual is None else rows.add_(residual)
        return rows.relu_() if layer.relu else rows
    if isinstance(layer, Residual):
        return on_rows(layer.norm, on_rows(layer.branch, rows), on_rows(layer.shortcut, rows))
    output = rows
    for part in layer:
        output = on_rows(part, output)
    return torch.cat([rows, output], 1) if isinstance(layer, Concatenated) else output


def papers_method(model: Any, frames: Tensor) -> Tensor:
    rows = torch.view_as_real(frames).mT[:, None]
    rows = rows / (2 * rows.square().mean((2, 3), keepdim=True)).sqrt()
    return model.head(on_rows(model.body, rows.contiguous()).mean((2, 3)))


def with_real_kernels(model: Any) -> torch.nn.Module:
    """So that the baseline does not pay for converting our weights at each step."""
    for layer in model.modules():
        if isinstance(layer, nn.Conv1d):
            layer.weight = torch.nn.Parameter(real_kernel(layer.weight.detach()))
    return plain(papers_method)(model)


def without_dropout() -> torch.nn.Module:
    """Each side would draw another mask, and their results could not be compared."""
    model: Any = create_model("dense_resnet35_c")
    model.head[1].p = 0
    return model


def step(batch: int, device: Literal["cpu", "cuda"], precision: Precision = "full") -> Case:
    operations = 8 * batch * SAMPLES * COMPLEX_WEIGHTS
    return Case(
        name="dense_resnet35_c",
        group="Modulation",
        shape=(batch, SAMPLES),
        ours=without_dropout,
        reference=papers_method,
        baselines={"the paper's method": with_real_kernels},
        floor=Floor(Work(0, operations), Work(0, 2 * operations)),
        precision=precision,
        only_on=device,
        optimizes=True,
        heavy=True,
        deep=True,
    )


# The paper's batch is 256, where the CPU would take minutes over this one case.
CASES = [step(16, "cpu"), step(256, "cuda"), step(256, "cuda", "tf32")]
