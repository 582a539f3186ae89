import torch

from complextorch_fast.ops.conv.geometry import Geometry
from complextorch_fast.ops.conv.kernel import Gauss
from complextorch_fast.ops.conv.problem import Conv, Wanted
from complextorch_fast.ops.gauss import pack_kernel, product_kernels
from complextorch_fast.ops.matmul.kernel import gauss
from complextorch_fast.ops.matmul.problem import Matmul
from complextorch_fast.runtime import layout

KERNELS = [
    (pack_kernel, "pack_planes", ["STG.E.128"]),
    (product_kernels, "sum_over_channels", ["MMA", "LDGSTS.E.BYPASS.128"]),
    (product_kernels, "sum_over_rows", ["MMA", "LDGSTS.E.BYPASS.128"]),
]
# Wide and narrow tiles of both products.
SIZES = [(2048, 64, 2048), (128, 512, 128), (8, 8, 8), (8, 64, 8)]


def launch_all():
    for switch, half in (("ieee", None), ("tf32", None), ("ieee", torch.bfloat16), ("ieee", torch.float16)):
        torch.backends.cuda.matmul.fp32_precision = switch
        for rows, inner, columns in SIZES:
            a, b = (torch.empty(shape, dtype=torch.complex64) for shape in ((rows, inner), (inner, columns)))
            gauss(Matmul(a, b, None, half))
    compiled = [len(getattr(module, name).reports) for module, name, _ in KERNELS]
    launch_convolutions()
    assert compiled == [len(getattr(module, name).reports) for module, name, _ in KERNELS], "a new binary"


def launch_convolutions():
    """No rank, size, stride or layout may need a binary of its own."""
    torch.backends.cudnn.allow_tf32 = False
    for rank, batch, length, stride, last in (
        (1, 1, 16, 1, False),
        (2, 3, 17, 2, True),
        (3, 16, 5, 3, False),
    ):
        x_size, y_size = (length,) * rank, ((length - 1) // stride + 1,) * rank
        g = Geometry(batch, 2, 6, 32, x_size, y_size, *((each,) * rank for each in (3, stride, 1, 1)))
        weight = torch.empty(32, 3, *g.kernel, dtype=torch.complex64)
        x, y = (layout.empty(weight, shape, last) for shape in (g.x_shape, g.y_shape))
        Gauss.run(Conv(g, x, None, weight, weight.new_empty(32), Wanted(y=True), last, None))
        Gauss.run(Conv(g, x, y, weight, None, Wanted(x=True, weight=True), last, None))
