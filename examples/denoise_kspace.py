"""Train a complex U-Net to remove from MR images the noise that is added to their k-space.

It trains on the upper two thirds of the images, and is scored on the rest.
"""

import argparse
import math
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import ModuleList, Sequential

from complextorch_fast import nn

LEVELS = 2
PATCH = 32


def block(inputs: int, outputs: int, stride: int = 1) -> Sequential:
    return Sequential(
        nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False),
        nn.BatchNormCReLU2d(outputs),
        nn.Conv2d(outputs, outputs, 3, padding=1, bias=False),
        nn.BatchNormCReLU2d(outputs),
    )


class UNet(torch.nn.Module):
    """Estimates the noise in (N, 1, H, W) images of any size, and subtracts it."""

    def __init__(self, width: int) -> None:
        super().__init__()
        levels = list(pairwise(width * 2**level for level in range(LEVELS + 1)))
        self.entry = block(1, width)
        self.down = ModuleList(block(narrow, wide, stride=2) for narrow, wide in levels)
        self.up = ModuleList(nn.ConvTranspose2d(wide, narrow, 2, 2) for narrow, wide in reversed(levels))
        self.merge = ModuleList(block(2 * narrow, narrow) for narrow, _ in reversed(levels))
        self.exit = nn.Conv2d(width, 1, 1, bias=False)
        torch.nn.init.zeros_(self.exit.weight)  # It starts as the identity.

    def forward(self, images: Tensor) -> Tensor:
        skips, z = [], self.entry(images)
        for down in self.down:
            skips.append(z)
            z = down(z)
        for up, merge, skip in zip(self.up, self.merge, reversed(skips), strict=True):
            z = merge(torch.cat([up(z)[..., : skip.shape[2], : skip.shape[3]], skip], 1))
        return images - self.exit(z)


def to_images(kspace: Tensor) -> Tensor:
    """From k-space whose centre is in the middle."""
    axes = (-2, -1)
    return torch.fft.fftshift(torch.fft.ifft2(torch.fft.ifftshift(kspace, axes), norm="ortho"), axes)


def phantom_kspace(count: int = 8, size: int = 64) -> Tensor:
    """Overlapping discs under a smooth phase."""
    axis = torch.linspace(-1, 1, size)
    plane = axis[:, None] + 1j * axis
    centres, radii = 0.7 * torch.randn(count, 12, 1, 1, dtype=torch.complex64), torch.rand(count, 12, 1, 1)
    discs = ((plane - centres).abs() < 0.2 + 0.4 * radii).sum(1)
    images = discs * torch.exp(1j * (plane * torch.randn(count, 1, 1, dtype=torch.complex64)).real)
    return to_images(images.conj()).conj().resolve_conj()


def read_kspace(path: Path) -> Tensor:
    values = np.load(path)
    if not np.iscomplexobj(values) or values.ndim < 2 or min(values.shape[-2:]) < 2 * PATCH:
        raise ValueError(
            f"it must be complex and at least {2 * PATCH} x {2 * PATCH}, but is {values.dtype} {values.shape}"
        )
    peak = np.abs(values).max(initial=0)
    if not 0 < peak < math.inf:
        raise ValueError("its values must be finite, and not all zero")
    return torch.from_numpy((values / peak).astype(np.complex64)).reshape(-1, *values.shape[-2:])


def with_noise(kspace: Tensor, snr_db: float) -> Tensor:
    """Only the points that were measured get noise."""
    measured = kspace != 0
    deviation = kspace[measured].abs().square().mean().sqrt() * 10 ** (-snr_db / 20)
    return kspace + deviation * measured * torch.randn_like(kspace)


def patches(pairs: Tensor, count: int) -> Tensor:
    """From (2, images, H, W): (2, count, 1, PATCH, PATCH), each pair turned by a random phase."""
    windows = pairs.unfold(2, PATCH, 1).unfold(3, PATCH, 1)
    image, top, left = (torch.randint(size, (count,)) for size in windows.shape[1:4])
    turns = torch.exp(2j * math.pi * torch.rand(count, 1, 1, device=pairs.device))
    return (windows[:, image, top, left] * turns).unsqueeze(2)


def snr_db(estimate: Tensor, truth: Tensor) -> float:
    return 20 * math.log10(truth.norm() / (estimate - truth).norm())


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("kspace", nargs="?", type=Path, help="a .npy file of centred (..., H, W) k-space; default: phantoms")
    add("--snr", type=float, default=8.0, help="of the noisy k-space, in dB (default: %(default)s)")
    for name, default in (("width", 8), ("batch", 16), ("steps", 300)):
        add(f"--{name}", type=int, default=default, help="default: %(default)s")
    options = parser.parse_args(argv)
    torch.manual_seed(0)
    try:
        kspace = phantom_kspace() if options.kspace is None else read_kspace(options.kspace)
    except (OSError, EOFError, ValueError) as error:
        parser.error(f"cannot use {options.kspace}: {error}")

    device = "cuda" if torch.cuda.is_available() else "cpu"
    kspace = (kspace / kspace.abs().square().mean().sqrt()).to(device)
    clean = to_images(kspace)
    border = 2 * clean.shape[1] // 3
    model, criterion = UNet(options.width).to(device), nn.MSELoss()
    optimizer = torch.optim.Adam(model.parameters(), 5e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, options.steps)
    for step in range(options.steps):
        pairs = torch.stack([to_images(with_noise(kspace, options.snr)), clean])
        inputs, targets = patches(pairs[:, :, :border], options.batch)
        optimizer.zero_grad()
        loss = criterion(model(inputs), targets)
        loss.backward()
        optimizer.step()
        schedule.step()
        if step % 50 == 0:
            print(f"step {step}: loss {loss.item():.4f}")

    noisy, truth = (each[:, None, border:] for each in (to_images(with_noise(kspace, options.snr)), clean))
    with torch.no_grad():
        denoised = model.eval()(noisy)
    print(f"held-out SNR: {snr_db(noisy, truth):.1f} dB noisy, {snr_db(denoised, truth):.1f} dB denoised")


if __name__ == "__main__":
    main()
