import math

import torch

from complextorch_fast.nn import functional as F
from tests.contract.case import Case


def oracle(z, sizes):
    for axis, size in enumerate(sizes, z.dim() - len(sizes)):
        length = z.shape[axis]
        size = length if size is None else size
        windows = [(i * length // size, math.ceil((i + 1) * length / size)) for i in range(size)]
        z = torch.stack([z.narrow(axis, start, end - start).mean(axis) for start, end in windows], axis)
    return z


def pool(name, shape, sizes, **options):
    function = getattr(F, f"adaptive_avg_pool{len(sizes)}d")
    return Case(f"pool-{name}", lambda z: function(z, sizes), lambda z: oracle(z, sizes), [shape], **options)


CASES = [
    pool("global", (3, 5, 7, 6), (1, 1), thorough=True),
    pool("uneven", (3, 5, 11, 7), (4, 3), thorough=True),
    pool("short-even-windows", (3, 5, 12), (4,)),
    pool("long-even-windows", (2, 5, 96), (3,)),
    pool("long-uneven-windows", (2, 3, 1301), (3,)),
    pool("more-outputs-than-inputs", (2, 5, 3, 4), (7, 8)),
    pool("two-channels", (3, 2, 10), (4,)),
    pool("same-size", (2, 3, 4, 5), (None, 5)),
    pool("3d", (2, 4, 6, 5, 7), (3, None, 2)),
    pool("3d-last-axes-whole", (2, 4, 6, 5, 7), (2, 1, 1)),
    pool("unbatched", (3, 9, 8), (2, 4), has_channels=False),
]
