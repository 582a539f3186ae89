"""Speed up a model that was written with complextorch (``pip install complextorch==2.1.1``)."""

import argparse
import statistics
import time
from collections.abc import Sequence

import complextorch.nn as cnn
import torch
from torch import Tensor, nn

import complextorch_fast as ctf


def classifier(width: int) -> nn.Module:
    layers = []
    for inputs in (1, width, width):
        layers += [cnn.Conv1d(inputs, width, 7, padding=3), cnn.BatchNorm1d(width), cnn.CReLU(inplace=False)]
    return nn.Sequential(*layers, cnn.AdaptiveAvgPool1d(1), nn.Flatten(), cnn.Linear(width, 4), cnn.Mod())


def seconds_per_step(model: nn.Module, optimizer: torch.optim.Optimizer, frames: Tensor, steps: int) -> float:
    labels = torch.arange(len(frames), device=frames.device) % 4
    times = []
    model.train()
    for _ in range(steps + 1):
        start = time.perf_counter()
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(frames), labels)
        loss.backward()
        optimizer.step()
        loss.item()  # Waits for a GPU.
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("width", 16), ("batch", 64), ("length", 512), ("steps", 10)):
        parser.add_argument(f"--{name}", type=int, default=default, help="default: %(default)s")
    options = parser.parse_args(argv)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = classifier(options.width).to(device)
    optimizer = torch.optim.Adam(model.parameters())
    frames = torch.randn(options.batch, 1, options.length, dtype=torch.complex64, device=device)

    before = seconds_per_step(model, optimizer, frames, options.steps)
    with torch.no_grad():
        expected = model.eval()(frames)
        ctf.accelerate(model, verbose=True)  # The only new line. The optimizer stays valid.
        difference = (model(frames) - expected).abs().max()
    after = seconds_per_step(model, optimizer, frames, options.steps)

    print(f"largest change in the output: {difference:.1e}")
    print(f"a step took {1e3 * before:.1f} ms and now takes {1e3 * after:.1f} ms: {before / after:.1f}x")


if __name__ == "__main__":
    main()
