"""Losses of an estimate ``x`` against a target ``y``, with ``e = |x - y|``."""

from torch import Tensor

from complextorch_fast.nn import functional as F
from complextorch_fast.nn.module import Module
from complextorch_fast.ops.loss.common import RealLoss, require_reduction
from complextorch_fast.ops.loss.similarity import DataRange

__all__ = [
    "SSIM",
    "CVCauchyError",
    "CVFourthPowError",
    "CVLogCoshError",
    "CVLogError",
    "CVQuadError",
    "GeneralizedPolarLoss",
    "GeneralizedSplitLoss",
    "MSELoss",
    "PerpLossSSIM",
    "SplitL1",
    "SplitMSE",
    "SplitSSIM",
    "SplitSSIMLoss",
]


class _Loss(Module):
    _shown: tuple[str, ...] = ()

    def __init__(self, reduction: str = "mean") -> None:
        super().__init__()
        require_reduction(reduction)
        self.reduction = reduction

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in (*self._shown, "reduction"))


class GeneralizedSplitLoss(_Loss):
    """``loss_r(Re x, Re y) + loss_i(Im x, Im y)``. ``reduction`` acts on what those two leave unreduced."""

    def __init__(self, loss_r: RealLoss, loss_i: RealLoss, reduction: str = "mean") -> None:
        super().__init__(reduction)
        self.loss_r = loss_r
        self.loss_i = loss_i

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return F.split_loss(x, y, self.loss_r, self.loss_i, self.reduction)


class GeneralizedPolarLoss(_Loss):
    """``weight_mag loss_mag(|x|, |y|) + weight_phase loss_phase(arg x, arg y)``, the phases within pi.

    ``reduction`` acts on what those two leave unreduced.
    """

    _shown = ("weight_mag", "weight_phase")

    def __init__(
        self,
        loss_mag: RealLoss,
        loss_phase: RealLoss,
        weight_mag: float = 1.0,
        weight_phase: float = 1.0,
        reduction: str = "mean",
    ) -> None:
        super().__init__(reduction)
        self.loss_mag = loss_mag
        self.loss_phase = loss_phase
        self.weight_mag = weight_mag
        self.weight_phase = weight_phase

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        weights = self.weight_mag, self.weight_phase
        return F.polar_loss(x, y, self.loss_mag, self.loss_phase, *weights, self.reduction)


class SplitL1(_Loss):
    """``|Re(x - y)| + |Im(x - y)|``."""

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return F.split_l1_loss(x, y, self.reduction)


class MSELoss(_Loss):
    """``e^2``."""

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return F.mse_loss(x, y, self.reduction)


class SplitMSE(MSELoss):
    """``Re(x - y)^2 + Im(x - y)^2``, which is ``e^2``."""


class CVQuadError(_Loss):
    """``e^2 / 2``."""

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return F.quad_error(x, y, self.reduction)


class CVFourthPowError(_Loss):
    """``e^4 / 2``."""

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return F.fourth_pow_error(x, y, self.reduction)


class CVCauchyError(_Loss):
    """``(c^2 / 2) ln(1 + e^2 / c^2)``."""

    _shown = ("c",)

    def __init__(self, c: float = 1, reduction: str = "mean") -> None:
        super().__init__(reduction)
        self.c = c

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return F.cauchy_error(x, y, self.c, self.reduction)


class CVLogCoshError(_Loss):
    """``ln cosh(e^2)``."""

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return F.log_cosh_error(x, y, self.reduction)


class CVLogError(_Loss):
    """``|ln(x / y)|^2``: the squared log ratio of the moduli plus the squared wrapped phase difference."""

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return F.log_error(x, y, self.reduction)


class _Windowed(_Loss):
    _shown = ("win_size", "k1", "k2")

    def __init__(
        self, win_size: int = 7, k1: float = 0.01, k2: float = 0.03, reduction: str = "mean"
    ) -> None:
        super().__init__(reduction)
        self.win_size = win_size
        self.k1 = k1
        self.k2 = k2

    def _settings(self, full: bool) -> tuple[int, float, float, str]:
        return self.win_size, self.k1, self.k2, "none" if full else self.reduction


class SSIM(_Windowed):
    """``(2 ux uy + C1) (2 cov + C2) / ((ux^2 + uy^2 + C1) (var x + var y + C2))`` in each window.

    The images are real. ``C1 = (k1 data_range)^2`` and ``C2 = (k2 data_range)^2``. ``full`` skips the
    reduction.
    """

    def forward(self, x: Tensor, y: Tensor, data_range: DataRange = None, full: bool = False) -> Tensor:
        return F.ssim(x, y, data_range, *self._settings(full))


class SplitSSIM(_Windowed):
    """``SSIM(Re x, Re y) + SSIM(Im x, Im y)``: a similarity, 2 for equal inputs. Minimise SplitSSIMLoss."""

    def forward(self, x: Tensor, y: Tensor, data_range: DataRange = None, full: bool = False) -> Tensor:
        return F.split_ssim(x, y, data_range, *self._settings(full))


class SplitSSIMLoss(_Windowed):
    """``2 - SplitSSIM(x, y)``."""

    def forward(self, x: Tensor, y: Tensor, data_range: DataRange = None, full: bool = False) -> Tensor:
        return F.split_ssim_loss(x, y, data_range, *self._settings(full))


class PerpLossSSIM(_Loss):
    """``alpha mean(P) + (1 - alpha) (1 - SSIM(|x|, |y|))`` for each sample.

    ``P = |Im(conj(x) y)| / |x|``, or ``2 |y|`` less that where the phases differ by over 90 degrees.
    """

    _shown = ("alpha",)

    def __init__(self, alpha: float = 0.5, reduction: str = "mean") -> None:
        super().__init__(reduction)
        self.alpha = alpha

    def forward(self, x: Tensor, y: Tensor, data_range: DataRange = None) -> Tensor:
        return F.perp_ssim_loss(x, y, data_range, self.alpha, self.reduction)
