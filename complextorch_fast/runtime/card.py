"""The properties of a card that Triton kernels choose their tiles by."""

import functools
from typing import NamedTuple

import torch


class Card(NamedTuple):
    major: int
    shared_bytes: int
    processors: int


H100 = Card(9, 232448, 132)


@functools.cache
def of(device: torch.device) -> Card:
    if device.type != "cuda":  # Triton's interpreter.
        return H100
    properties = torch.cuda.get_device_properties(device)
    shared_bytes = properties.shared_memory_per_block_optin  # type: ignore[attr-defined]
    return Card(properties.major, shared_bytes, properties.multi_processor_count)
