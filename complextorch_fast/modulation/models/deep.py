"""The paper's ResNets, DenseNets and Dense ResNets, each written once for every kit."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from complextorch_fast.modulation.models.base import Classifier
from complextorch_fast.modulation.models.kits import Kit

STEM, BOTTLENECK, GROWTH = 64, 128, 32


class Deep(Classifier):
    """The stem, a body, the mean over time, and a real head."""

    def __init__(self, kit: Kit, body: Sequence[nn.Module], head: nn.Module) -> None:
        super().__init__()
        self.kit, width = kit, kit.width(STEM)
        self.body = nn.Sequential(kit.conv(kit.input_channels, width, 3), kit.norm(width), *body)
        self.head = head

    def logits(self, frames: Tensor) -> Tensor:
        return self.head(self.kit.pool(self.body(self.kit.enter(frames))))


class Residual(nn.Module):
    def __init__(self, kit: Kit, inputs: int, outputs: int, kernel: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            kit.conv(inputs, outputs, kernel), kit.norm(outputs), kit.conv(outputs, outputs, kernel)
        )
        projection = (
            () if inputs == outputs else (kit.shortcut(inputs, outputs), kit.norm(outputs, relu=False))
        )
        self.shortcut = nn.Sequential(*projection)
        self.norm = kit.norm(outputs)

    def forward(self, input: Tensor) -> Tensor:
        return self.norm(self.branch(input), self.shortcut(input))


class Concatenated(nn.Sequential):
    """Its input, with the output of its layers as further channels."""

    def forward(self, input: Tensor) -> Tensor:
        # In 1-D, torch.cat along the channels would lose the channels-last layout.
        parts = [each.movedim(1, -1) for each in (input, super().forward(input))]
        return torch.cat(parts, -1).movedim(-1, 1)


def resnet(blocks: Sequence[int], kit: Kit, num_classes: int) -> Deep:
    body, width = [], kit.width(STEM)
    for stage, count in enumerate(blocks):
        for _ in range(count):
            body.append(Residual(kit, width, width := kit.width(STEM << stage), 3))
    return Deep(kit, body, nn.Linear(width, num_classes))


def densenet(blocks: Sequence[int], kit: Kit, num_classes: int) -> Deep:
    inner, growth = kit.width(BOTTLENECK), kit.width(GROWTH)
    body, width = _dense_stages(kit, blocks, lambda _: [kit.norm(inner), kit.conv(inner, growth, 3)], 3)
    return Deep(kit, body, nn.Linear(width, num_classes))


def dense_resnet(units: int, kit: Kit, num_classes: int) -> Deep:
    inner, growth = kit.width(BOTTLENECK), kit.width(GROWTH)

    def rest_of_unit(stage: int) -> list[nn.Module]:
        kernel = (7, 5, 3)[stage]
        blocks = [Residual(kit, inner, inner, kernel) for _ in range(4)]
        return [*blocks, kit.conv(inner, growth, kernel), kit.norm(growth)]

    body, width = _dense_stages(kit, [units] * 3, rest_of_unit, 7)
    return Deep(kit, body, nn.Sequential(nn.Linear(width, 128), nn.Dropout(0.5), nn.Linear(128, num_classes)))


def _dense_stages(
    kit: Kit, counts: Sequence[int], rest_of_unit: Callable[[int], list[nn.Module]], transition_kernel: int
) -> tuple[list[nn.Module], int]:
    """Stages of units that each open with a bottleneck and add channels; and the final width."""
    body: list[nn.Module] = []
    width = kit.width(STEM)
    for stage, count in enumerate(counts):
        if stage:
            body.append(kit.conv(width, width := width // 2, transition_kernel))
        for _ in range(count):
            bottleneck = kit.conv(width, kit.width(BOTTLENECK), 3)
            body.append(Concatenated(kit.norm(width), bottleneck, *rest_of_unit(stage)))
            width += kit.width(GROWTH)
        body.append(kit.norm(width))
    return body, width
