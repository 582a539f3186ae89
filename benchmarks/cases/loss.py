from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from benchmarks.case import Case, Formula, Shape, streaming
from benchmarks.sides import peer, plain
from complextorch_fast import nn


def ssim(x: Tensor, y: Tensor) -> Tensor:
    ux, uy, xx, yy, xy = (F.avg_pool2d(each, 7, 1) for each in (x, y, x * x, y * y, x * y))
    variances, covariance = (xx - ux**2 + yy - uy**2) * 49 / 48, (xy - ux * uy) * 49 / 48
    return (
        (2 * ux * uy + 1e-4) / (ux**2 + uy**2 + 1e-4) * (2 * covariance + 9e-4) / (variances + 9e-4)
    ).mean()


def perp(_: Any, x: Tensor, y: Tensor) -> Tensor:
    product = x.conj() * y
    p = product.imag.abs() / x.abs()
    return (torch.where(product.real < 0, 2 * y.abs() - p, p).mean() + 1 - ssim(x.abs(), y.abs())) / 2


FORMULAS: dict[str, Formula] = {
    "MSELoss": lambda _, x, y: ((x - y).abs() ** 2).mean(),
    "SplitMSE": lambda _, x, y: F.mse_loss(x.real, y.real) + F.mse_loss(x.imag, y.imag),
    "SplitL1": lambda _, x, y: F.l1_loss(x.real, y.real) + F.l1_loss(x.imag, y.imag),
    "CVQuadError": lambda _, x, y: ((x - y).abs() ** 2).mean() / 2,
    "CVFourthPowError": lambda _, x, y: ((x - y).abs() ** 4).mean() / 2,
    "CVCauchyError": lambda _, x, y: ((x - y).abs() ** 2).log1p().mean() / 2,
    "CVLogCoshError": lambda _, x, y: ((x - y).abs() ** 2).cosh().log().mean(),
    "CVLogError": lambda _, x, y: ((x / y).log().abs() ** 2).mean(),
    "GeneralizedSplitLoss": lambda _, x, y: F.l1_loss(x.real, y.real) + F.mse_loss(x.imag, y.imag),
    "GeneralizedPolarLoss": lambda _, x, y: F.l1_loss(x.abs(), y.abs()) + (x / y).angle().square().mean(),
    "SplitSSIM": lambda _, x, y: ssim(x.real, y.real) + ssim(x.imag, y.imag),
    "PerpLossSSIM": perp,
}


def loss(name: str, shape: Shape, **options: Any) -> Case:
    inner = (torch.nn.L1Loss(), torch.nn.MSELoss()) if name.startswith("Generalized") else ()
    state = {"param": torch.full((1,), 0.5)} if name == "PerpLossSSIM" else {}
    theirs = peer(f"complextorch.nn.modules.loss.{name}", *inner, state=lambda _: state)
    # Its PerpLossSSIM returns shape (1,).
    as_scalar = plain(lambda layer, x, y: layer(x, y).squeeze())
    return Case(
        name=name,
        group="Losses",
        shape=shape,
        more_inputs=[shape],
        ours=lambda: getattr(nn, name)(*inner),
        reference=FORMULAS[name],
        baselines={"complextorch": (lambda layer: as_scalar(theirs(layer))) if state else theirs},
        floor=streaming(shape, forward=16, backward=32),
        **options,
    )


CASES = [
    loss("MSELoss", (16, 8, 96, 96)),
    loss("SplitMSE", (64, 16, 512)),
    loss("SplitL1", (4, 1, 320, 320)),
    loss("CVQuadError", (256, 128)),
    loss("CVFourthPowError", (8, 16, 64, 64), channels_last=True),
    loss("CVCauchyError", (32, 257, 100)),
    loss("CVLogCoshError", (64, 4, 1024)),
    loss("CVLogError", (16, 257, 100)),
    loss("GeneralizedSplitLoss", (8, 2, 160, 160)),
    loss("GeneralizedPolarLoss", (8, 2, 160, 160)),
    loss("SplitSSIM", (4, 1, 256, 256)),
    loss("PerpLossSSIM", (4, 1, 256, 256)),
    loss("MSELoss", (64, 16, 256, 256), only_on="cuda"),
    loss("CVCauchyError", (64, 16, 256, 256), only_on="cuda"),
]
