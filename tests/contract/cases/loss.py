import torch
from torch.nn.functional import l1_loss, mse_loss

from complextorch_fast.nn import functional as F
from tests.contract.case import Case, Real
from tests.rigs.routes import routes

DISTANCES = {
    "split_l1_loss": lambda x, y: (x - y).real.abs() + (x - y).imag.abs(),
    "mse_loss": lambda x, y: (x - y).abs() ** 2,
    "quad_error": lambda x, y: (x - y).abs() ** 2 / 2,
    "fourth_pow_error": lambda x, y: (x - y).abs() ** 4 / 2,
    "cauchy_error": lambda x, y, c=1: c**2 / 2 * torch.log1p((x - y).abs() ** 2 / c**2),
    "log_cosh_error": lambda x, y: torch.cosh((x - y).abs() ** 2).log(),
}
REDUCED = {"none": lambda each: each, "mean": torch.mean, "sum": torch.sum}


def log_error(x, y):
    return torch.log(x / y).abs() ** 2


def ssim(x, y, data_range=1.0, size=7):
    a, b = (each.unfold(-2, size, 1).unfold(-2, size, 1).flatten(-2) for each in (x, y))
    ux, uy = a.mean(-1), b.mean(-1)
    a, b = a - ux[..., None], b - uy[..., None]
    vx, vy, cov = (each.sum(-1) / (size**2 - 1) for each in (a * a, b * b, a * b))
    c1, c2 = (0.01 * data_range) ** 2, (0.03 * data_range) ** 2
    return (2 * ux * uy + c1) / (ux**2 + uy**2 + c1) * (2 * cov + c2) / (vx + vy + c2)


def split_ssim(x, y, *args):
    return ssim(x.real, y.real, *args) + ssim(x.imag, y.imag, *args)


def perp_ssim(x, y):
    product = x.conj() * y
    p = product.imag.abs() / x.abs()
    p = torch.where(product.real < 0, 2 * y.abs() - p, p)
    return (p.mean((1, 2, 3)) + 1 - ssim(x.abs(), y.abs()).mean((1, 2, 3))) / 2


def polar(x, y):
    return 2 * l1_loss(x.abs(), y.abs()) + 3 * (x / y).angle().square().mean()


def elementwise(name, oracle, reduction, shape, *args, **options):
    """The target is shared by the batch, as the contract takes every later argument to be."""
    return Case(
        f"loss-{name}-{reduction}-{'x'.join(map(str, shape))}",
        lambda x, y: getattr(F, name)(x, y, *args, reduction=reduction),
        lambda x, y: REDUCED[reduction](oracle(x, y, *args)),
        [shape, shape[1:]],
        routes("triton" if name in DISTANCES and shape != TINY else None),
        has_channels=reduction == "none",
        **options,
    )


TINY, LARGER = (3, 4, 5), (3, 5, 279)
IMAGES = (2, 3, 21, 19)

CASES = [
    *(
        elementwise(name, oracle, reduction, shape)
        for name, oracle in {**DISTANCES, "log_error": log_error}.items()
        for reduction, shape in (("none", TINY), ("mean", LARGER), ("none", LARGER))
    ),
    elementwise("cauchy_error", DISTANCES["cauchy_error"], "none", (3, 7, 201), 0.7, thorough=True),
    elementwise("log_error", log_error, "none", (3, 4, 347), thorough=True),
    elementwise("mse_loss", DISTANCES["mse_loss"], "sum", LARGER),
    elementwise("split_ssim", split_ssim, "none", (2, 3, 14, 13), 2.0, 4, thorough=True),
    elementwise("split_ssim", split_ssim, "mean", IMAGES),
    elementwise("split_ssim_loss", lambda x, y: 2 - split_ssim(x, y), "sum", (2, 1, 8, 9)),
    Case("loss-ssim", F.ssim, lambda x, y: ssim(x, y).mean(), [Real(IMAGES)] * 2, has_channels=False),
    Case(
        "loss-perp", F.perp_ssim_loss, lambda x, y: perp_ssim(x, y).mean(), [IMAGES] * 2, has_channels=False
    ),
    *(
        case
        for shape in (TINY, LARGER)
        for case in (
            Case(
                f"loss-polar-{shape[-1]}",
                lambda x, y: F.polar_loss(x, y, l1_loss, mse_loss, 2, 3),
                polar,
                [shape] * 2,
                has_channels=False,
            ),
            Case(
                f"loss-split-{shape[-1]}",
                lambda x, y: F.split_loss(x, y, l1_loss, mse_loss),
                lambda x, y: l1_loss(x.real, y.real) + mse_loss(x.imag, y.imag),
                [shape] * 2,
                has_channels=False,
            ),
        )
    ),
]
