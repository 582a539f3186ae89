"""Kernels with planted faults, in the form of the modules under ``launches``."""

import sys

import torch
import triton
import triton.language as tl


@triton.jit
def product(a, b, out, steps, SIZE: tl.constexpr, DEPTH: tl.constexpr, PRECISION: tl.constexpr):
    across, deep = tl.arange(0, SIZE), tl.arange(0, DEPTH)
    total = tl.zeros((SIZE, SIZE), tl.float32)
    for step in range(steps):
        offsets = step * SIZE * DEPTH + across[:, None] * DEPTH + deep[None, :]
        total = tl.dot(tl.load(a + offsets), tl.load(b + offsets).T, total, input_precision=PRECISION)
    tl.store(out + across[:, None] * SIZE + across[None, :], total)


@triton.jit
def two_products(a, b, out, steps, SIZE: tl.constexpr, DEPTH: tl.constexpr):
    across, deep = tl.arange(0, SIZE), tl.arange(0, DEPTH)
    first = tl.zeros((SIZE, SIZE), tl.float32)
    second = first
    for step in range(steps):
        offsets = step * SIZE * DEPTH + across[:, None] * DEPTH + deep[None, :]
        left, right = tl.load(a + offsets), tl.load(b + offsets).T
        first = tl.dot(left, right, first)
        second = tl.dot(tl.load(a + offsets + SIZE), right, second)
    tl.store(out + across[:, None] * SIZE + across[None, :], first - second)


KERNELS = [(sys.modules[__name__], name, ["MMA"]) for name in ("product", "two_products")]


def launch_all():
    arguments = (*(torch.empty(16) for _ in range(3)), 7)
    product[(1,)](*arguments, SIZE=16, DEPTH=16, PRECISION="ieee")
    product[(1,)](*arguments, SIZE=64, DEPTH=128, PRECISION="tf32", num_stages=5)
    product[(1,)](*arguments, SIZE=128, DEPTH=16, PRECISION="tf32", num_warps=2)
    two_products[(1,)](*arguments, SIZE=128, DEPTH=32, num_warps=8)
