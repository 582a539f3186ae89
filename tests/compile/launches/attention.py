import torch

from complextorch_fast.ops.attention.flash import kernels, launch, pack
from complextorch_fast.ops.attention.problem import Attention, InputGradients

KERNELS = [
    (pack, "pack_tokens", ["STG.E.128"]),
    (kernels, "attend", ["MMA"]),
    (kernels, "query_gradient", ["MMA"]),
    (kernels, "key_or_value_gradient", ["MMA"]),
]


def launch_all():
    """Only the precision picks a binary: widths, masks, dropout and the softmax are run-time arguments."""
    for switch, half in (("ieee", None), ("tf32", None), ("ieee", torch.bfloat16)):
        torch.backends.cuda.matmul.fp32_precision = switch
        tokens, statistics = torch.empty(1, 1, 8, 8, dtype=torch.complex64), torch.empty(1, 1, 8, 2)
        problem = Attention(tokens, tokens, tokens, None, None, 0.0, False, 1.0, "phase")
        launch.forward(problem, half, statistics)
        launch.backward(
            problem, half, tokens, tokens, statistics, InputGradients(tokens, tokens, tokens, None)
        )
