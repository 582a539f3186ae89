"""Arguments and input shapes for every public layer, for the survey."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from benchmarks.case import Shape

SIZES = ("tiny", "small", "large")
IMAGES = {
    1: ((2, 4, 10), (12, 20, 100), (40, 24, 700)),
    2: ((2, 4, 8, 8), (3, 12, 30, 26), (5, 24, 76, 72)),
    3: ((2, 4, 4, 4, 4), (2, 12, 10, 10, 10), (2, 12, 28, 30, 32)),
}
TOKENS = ((2, 5, 8), (6, 50, 48), (6, 600, 96))
ROWS = ((3, 8), (100, 200), (1500, 400))


class Entry(NamedTuple):
    shapes: Sequence[Shape]
    arguments: Callable[[Shape], Sequence[Any]] = lambda shape: ()
    """The layer's positional arguments, for an input of this shape."""
    inputs: int = 1
    has_channels: bool = True
    dtype: torch.dtype = torch.complex64
    compared: bool = True
    """False where complextorch's layer of the name computes something else."""


def fixed(*arguments: Any) -> Callable[[Shape], Sequence[Any]]:
    return lambda shape: arguments


def channels(shape: Shape) -> Sequence[Any]:
    return shape[1:2]


def ranked(stem: str, arguments: Callable[[Shape], Sequence[Any]]) -> dict[str, Entry]:
    return {f"{stem}{rank}d": Entry(shapes, arguments) for rank, shapes in IMAGES.items()}


def each(names: str, entry: Entry) -> dict[str, Entry]:
    return dict.fromkeys(names.split(), entry)


def tokens(arguments: Callable[[int], Sequence[Any]], inputs: int = 1) -> Entry:
    return Entry(TOKENS, lambda shape: arguments(shape[-1]), inputs, has_channels=False)


def manifold(rank: int, arguments: Callable[[Shape], Sequence[Any]]) -> Entry:
    return Entry(IMAGES[rank], arguments, compared=False)


ELEMENTWISE = """CPReLU CVSplitTanh CVSplitSigmoid CVSplitAbs CVSplitELU CVSplitCELU CVSplitGELU CVPolarTanh
CVPolarSquash CVPolarLog modReLU CVSigmoid zReLU CVCardiod CVSigLog zLeakyReLU zAbsReLU Mod ComplexRatioMask
MagMinMaxNorm Dropout"""
LOSSES = """MSELoss SplitL1 SplitMSE CVQuadError CVFourthPowError CVCauchyError CVLogCoshError CVLogError
SplitSSIM SplitSSIMLoss PerpLossSSIM"""
L1, MSE, TANH = torch.nn.L1Loss(), torch.nn.MSELoss(), torch.nn.Tanh()

LAYERS = {
    "Linear": Entry(ROWS, lambda shape: (shape[1], shape[1] * 3 // 2), has_channels=False),
    "Bilinear": Entry(ROWS, lambda shape: (shape[1], shape[1], 3), 2, has_channels=False),
    **ranked("Conv", lambda shape: (shape[1], shape[1] * 3 // 2, 3, 1, 1)),
    **ranked("ConvTranspose", lambda shape: (shape[1], shape[1] // 2, 2, 2)),
    **ranked("BatchNorm", channels),
    **ranked("BatchNormCReLU", channels),
    **ranked("NaiveBatchNorm", channels),
    **ranked("InstanceNorm", channels),
    **each("SyncBatchNorm SyncBatchNormCReLU", Entry(IMAGES[2], channels)),
    "GroupNorm": Entry(IMAGES[2], lambda shape: (2, shape[1])),
    **each("LayerNorm RMSNorm RotaryEmbedding", tokens(lambda width: (width,))),
    **each("CVSoftMax PhaseSoftMax MagSoftMax", Entry(ROWS, fixed(-1), has_channels=False)),
    **each("ScaledDotProductAttention HolographicAttention", tokens(lambda width: (width**0.5,), 3)),
    "MultiheadAttention": tokens(lambda width: (2, width, width // 2, width // 2), 3),
    "TransformerEncoderLayer": tokens(lambda width: (width, 2, 2 * width)),
    "TransformerDecoderLayer": tokens(lambda width: (width, 2, 2 * width), 2),
    "Transformer": tokens(lambda width: (width, 2, 1, 1, 2 * width), 2),
    **each(ELEMENTWISE, Entry(IMAGES[1])),
    "CReLU": Entry(IMAGES[1], fixed(False)),
    "AdaptiveModReLU": Entry(IMAGES[1], channels),
    "GeneralizedSplitActivation": Entry(IMAGES[1], fixed(TANH, TANH)),
    "GeneralizedPolarActivation": Entry(IMAGES[1], fixed(TANH, None)),
    **ranked("EfficientChannelAttention", channels),
    **ranked("MaskedChannelAttention", channels),
    **each(LOSSES, Entry(IMAGES[2], inputs=2)),
    **each("GeneralizedSplitLoss GeneralizedPolarLoss", Entry(IMAGES[2], fixed(L1, MSE), 2)),
    "SSIM": Entry(IMAGES[2], inputs=2, dtype=torch.float32),
    **{f"wFMConv{rank}d": manifold(rank, lambda shape: (shape[1], shape[1], 3)) for rank in (1, 2)},
    "wFMReLU": manifold(2, channels),
    "wFMDistanceLinear": manifold(2, lambda shape: (math.prod(shape[1:]),)),
    **ranked("Dropout", fixed()),
    **ranked("AvgPool", fixed(2)),
    **ranked("MagMaxPool", fixed(2)),
    **ranked("AdaptiveAvgPool", fixed(2)),
    "Upsample": Entry(IMAGES[2], fixed(None, 2)),
}
