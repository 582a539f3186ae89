"""Whitening batch norm: plain, fused with CReLU, and across processes."""

import sys
from collections.abc import Container

import torch
import torch.distributed as dist
from torch import Tensor, nn

from complextorch_fast.nn.normalization.state import Device, TrackingNorm, check_input, count_batch
from complextorch_fast.ops.norm.functional import general_batch_norm

FORMS = {1: ((2, 3), "(N, C) or (N, C, L)"), 2: ((4,), "(N, C, H, W)"), 3: ((5,), "(N, C, D, H, W)")}
"""The ranks that a 1-D, 2-D or 3-D batch norm takes, and how an error names them."""


class BatchNorm(TrackingNorm):
    """``G (V + eps I)^(-1/2) (z - mean) + b`` on (real, imaginary) pairs, with moments by channel."""

    _form: tuple[Container[int], str]
    _crelu = False

    def forward(self, input: Tensor) -> Tensor:
        return self._normalize(input, None)

    def _normalize(self, input: Tensor, residual: Tensor | None, crelu: bool = False) -> Tensor:
        check_input(input, *self._form, self.num_features)
        crelu = crelu or self._crelu
        output, count = general_batch_norm(input, *self._arguments(), crelu, residual, self._ranks())
        if count:
            count_batch(self)
        return output

    def _ranks(self) -> "dist.ProcessGroup | None":
        return None


class BatchNorm1d(BatchNorm):
    """Whitening batch norm of (N, C) or (N, C, L): ``G (V + eps I)^(-1/2) (z - mean) + b``."""

    _form = FORMS[1]


class BatchNorm2d(BatchNorm):
    """Whitening batch norm of (N, C, H, W): ``G (V + eps I)^(-1/2) (z - mean) + b``."""

    _form = FORMS[2]


class BatchNorm3d(BatchNorm):
    """Whitening batch norm of (N, C, D, H, W): ``G (V + eps I)^(-1/2) (z - mean) + b``."""

    _form = FORMS[3]


class BatchNormCReLU(BatchNorm):
    """``crelu(batch_norm(input) + residual)`` as one op, with the state of a batch norm."""

    _crelu = True

    def forward(self, input: Tensor, residual: Tensor | None = None) -> Tensor:
        return self._normalize(input, residual)


class BatchNormCReLU1d(BatchNormCReLU):
    """``crelu(batch_norm(input) + residual)`` of (N, C) or (N, C, L), as one op."""

    _form = FORMS[1]


class BatchNormCReLU2d(BatchNormCReLU):
    """``crelu(batch_norm(input) + residual)`` of (N, C, H, W), as one op."""

    _form = FORMS[2]


class BatchNormCReLU3d(BatchNormCReLU):
    """``crelu(batch_norm(input) + residual)`` of (N, C, D, H, W), as one op."""

    _form = FORMS[3]


class SyncBatchNorm(BatchNorm):
    """Whitening batch norm with the moments of every rank's shard of the batch. A shard may be empty.

    In eval mode, or with only one process, it is a plain batch norm.
    """

    _form = (range(2, sys.maxsize), "(N, C, *spatial)")

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        process_group: "dist.ProcessGroup | None" = None,
        device: Device = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats, device, dtype)
        self.process_group = process_group

    def _ranks(self) -> "dist.ProcessGroup | None":
        if not (self.training and dist.is_available() and dist.is_initialized()):
            return None
        group = self.process_group or dist.group.WORLD
        return group if dist.get_world_size(group) > 1 else None

    @classmethod
    def convert_sync_batchnorm(
        cls, module: nn.Module, process_group: "dist.ProcessGroup | None" = None
    ) -> nn.Module:
        """Replace each whitening batch norm in ``module`` by one that is synchronised and shares its state.

        Use the returned module, which is a new one if ``module`` is itself a batch norm.
        """
        converted: dict[nn.Module, nn.Module] = {}

        def convert(module: nn.Module) -> nn.Module:
            if module not in converted:
                converted[module] = (
                    _synchronised(module, process_group) if isinstance(module, BatchNorm) else module
                )
                # Not named_children(), which lists a layer once however many names it has.
                for name, child in module._modules.items():
                    if child is not None:
                        converted[module].add_module(name, convert(child))
            return converted[module]

        return convert(module)


class SyncBatchNormCReLU(BatchNormCReLU, SyncBatchNorm):
    """``crelu(batch_norm(input) + residual)`` with the moments of every rank's shard of the batch."""


def _synchronised(norm: BatchNorm, group: "dist.ProcessGroup | None") -> SyncBatchNorm:
    kind = SyncBatchNormCReLU if isinstance(norm, BatchNormCReLU) else SyncBatchNorm
    if type(norm).forward is not kind.forward:
        raise TypeError(f"{type(norm).__name__} has a forward of its own, which converting it would lose")
    result = kind(
        norm.num_features, norm.eps, norm.momentum, norm.affine, norm.track_running_stats, group, "meta"
    )
    for name in ("weight", "bias", "running_mean", "running_var", "num_batches_tracked"):
        setattr(result, name, getattr(norm, name))
    return result.train(norm.training)
