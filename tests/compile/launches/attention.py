import torch

from complextorch_fast.ops.attention import dropout
from complextorch_fast.ops.attention.flash import kernels, launch, pack
from complextorch_fast.ops.attention.problem import Attention, InputGradients

KERNELS = [
    (pack, "pack_tokens", ["STG.E.128"]),
    (kernels, "attend", ["MMA"]),
    (kernels, "query_gradient", ["MMA"]),
    (kernels, "key_or_value_gradient", ["MMA"]),
]


def launch_all():
    precisions = (("ieee", None), ("tf32", None), ("ieee", torch.bfloat16))
    for switch, half in precisions:
        torch.backends.cuda.matmul.fp32_precision = switch
        for problem in problems():
            tokens, statistics = problem.query, torch.empty(*problem.sizes[:3], 2)
            launch.forward(problem, half, statistics)
            launch.backward(
                problem, half, tokens, tokens, statistics, InputGradients(tokens, tokens, tokens, None)
            )
    for module, name, _ in KERNELS:
        assert len(getattr(module, name).reports) <= len(precisions), "only the precision may pick a binary"


def problems():
    plain = torch.empty(1, 1, 1, 1, dtype=torch.complex64)
    yield Attention(plain, plain, plain, None, None, 0.0, False, 1.0, "phase")
    wide = torch.empty(2, 64, 16, 80, dtype=torch.complex64).transpose(1, 2)
    mask, codes = torch.ones(2, 1, 1, 64, dtype=torch.bool), dropout.draw_codes(2, 16, 64, 64, wide.device)
    yield Attention(wide, wide, wide, mask, codes, 0.5, True, 0.1, "magnitude")
