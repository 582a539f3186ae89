import torch

from complextorch_fast.ops.gauss import pack_kernel, product_kernels
from complextorch_fast.ops.matmul.kernel import gauss
from complextorch_fast.ops.matmul.problem import Matmul

KERNELS = [
    (pack_kernel, "pack_planes", ["STG.E.128"]),
    (product_kernels, "sum_over_channels", ["MMA", "LDGSTS.E.BYPASS.128"]),
    (product_kernels, "sum_over_rows", ["MMA", "LDGSTS.E.BYPASS.128"]),
]
# Wide and narrow tiles of both products. Convolutions use the same binaries, as a test of theirs shows.
SIZES = [(2048, 64, 2048), (128, 512, 128), (8, 8, 8), (8, 64, 8)]


def launch_all():
    for switch, half in (("ieee", None), ("tf32", None), ("ieee", torch.bfloat16), ("ieee", torch.float16)):
        torch.backends.cuda.matmul.fp32_precision = switch
        for rows, inner, columns in SIZES:
            a, b = (torch.empty(shape, dtype=torch.complex64) for shape in ((rows, inner), (inner, columns)))
            gauss(Matmul(a, b, None, half))
