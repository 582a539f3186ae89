"""Normalization layers."""

from complextorch_fast.nn.normalization.batch import (
    BatchNorm1d,
    BatchNorm2d,
    BatchNorm3d,
    BatchNormCReLU1d,
    BatchNormCReLU2d,
    BatchNormCReLU3d,
    SyncBatchNorm,
    SyncBatchNormCReLU,
)
from complextorch_fast.nn.normalization.folding import FoldedConv, fold_batch_norms
from complextorch_fast.nn.normalization.naive import NaiveBatchNorm1d, NaiveBatchNorm2d, NaiveBatchNorm3d
from complextorch_fast.nn.normalization.per_sample import (
    GroupNorm,
    InstanceNorm1d,
    InstanceNorm2d,
    InstanceNorm3d,
    LayerNorm,
    RMSNorm,
)

__all__ = [
    "BatchNorm1d",
    "BatchNorm2d",
    "BatchNorm3d",
    "BatchNormCReLU1d",
    "BatchNormCReLU2d",
    "BatchNormCReLU3d",
    "FoldedConv",
    "GroupNorm",
    "InstanceNorm1d",
    "InstanceNorm2d",
    "InstanceNorm3d",
    "LayerNorm",
    "NaiveBatchNorm1d",
    "NaiveBatchNorm2d",
    "NaiveBatchNorm3d",
    "RMSNorm",
    "SyncBatchNorm",
    "SyncBatchNormCReLU",
    "fold_batch_norms",
]
