"""Draws activations.png. Run ``python -m docs.images.activations`` from the repository's root."""

import math
from pathlib import Path

import torch
from matplotlib.colors import hsv_to_rgb
from matplotlib.figure import Figure
from torch import Tensor

from complextorch_fast import nn

REACH = 3.5
LAYERS = {
    "z": torch.nn.Identity(),
    "CReLU": nn.CReLU(),
    "CPReLU": nn.CPReLU(),
    "CVSplitTanh": nn.CVSplitTanh(),
    "CVSplitSigmoid": nn.CVSplitSigmoid(),
    "CVSplitAbs": nn.CVSplitAbs(),
    "CVSplitELU": nn.CVSplitELU(),
    "CVSplitGELU": nn.CVSplitGELU(),
    "CVPolarTanh": nn.CVPolarTanh(),
    "CVPolarSquash": nn.CVPolarSquash(),
    "CVPolarLog": nn.CVPolarLog(),
    "modReLU(-1)": nn.modReLU(-1),
    "CVSigLog": nn.CVSigLog(),
    "CVSigmoid": nn.CVSigmoid(),
    "CVCardiod": nn.CVCardiod(),
    "zReLU": nn.zReLU(),
    "zLeakyReLU(0.2)": nn.zLeakyReLU(0.2),
    "zAbsReLU(1.5)": nn.zAbsReLU(1.5),
    "Mod": nn.Mod(),
    "ComplexRatioMask": nn.ComplexRatioMask(),
    "MagMinMaxNorm": nn.MagMinMaxNorm(),
}


def colours(values: Tensor) -> Tensor:
    """The phase as hue, and the modulus as brightness."""
    modulus = values.abs()
    hue = values.angle() / (2 * math.pi) % 1
    return torch.stack([hue, torch.full_like(hue, 0.75), (modulus / (modulus + 0.6)) ** 0.8], -1)


@torch.no_grad()
def draw(path: Path) -> None:
    line = torch.linspace(-REACH, REACH, 240)
    z = torch.complex(*torch.meshgrid(line, line, indexing="xy"))
    figure = Figure(figsize=(12, 6), layout="constrained")
    panels = figure.subplots(3, 7, sharex=True, sharey=True)
    for axes, (name, layer) in zip(panels.flat, LAYERS.items(), strict=True):
        values = layer(z)
        axes.imshow(hsv_to_rgb(colours(values)), origin="lower", extent=(-REACH, REACH, -REACH, REACH))
        axes.contour(line, line, values.abs(), [0.25, 0.5, 0.75, 1, 2, 3], colors="white", linewidths=0.5)
        axes.set_title(name, fontsize=10)
        axes.set(xticks=[-3, 0, 3], yticks=[-3, 0, 3])
    figure.supxlabel("x = Re z", fontsize=10)
    figure.supylabel("y = Im z", fontsize=10)
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    draw(Path(__file__).with_suffix(".png"))
