import torch

from complextorch_fast.ops.activation import kernel, template_kernel
from complextorch_fast.ops.activation.formulas import FORMULAS

KERNELS = [(template_kernel, "activate", ["LDG.E", "STG.E"])]
PARAMETERS = {"modrelu": 1, "zabs_relu": 1, "rescale": 1, "stretch": 2, "prelu": 2, "scale": 2}
# A forward pass is the easier half of the same code, so one formula of each kind stands for the rest.
FORWARD = ("modrelu", "zrelu", "mod", "sigmoid")
# (rows, columns) that choose each tile.
TILES = [(1, 4096), (64, 128), (64, 16)]


def both_passes(name, rows, columns, by_column=False, forward=True):
    z = torch.empty(1, rows, columns, dtype=torch.complex64)
    output = torch.empty(z.shape) if FORMULAS[name].real_output else z
    table = None
    if name in PARAMETERS:
        table = torch.empty(PARAMETERS[name], 1, *((1, columns) if by_column else (rows, 1)))
    if forward:
        kernel.forward(name, z, output, table, ())
    kernel.backward(name, z, output, z, table, (), name in PARAMETERS and name != "zabs_relu")


def launch_all():
    """Every formula on the widest tile, and every tile on the formula that needs the most registers."""
    for name in FORMULAS:
        both_passes(name, *TILES[0], forward=name in FORWARD)
    for rows, columns in TILES:
        for by_column in (False, True):
            both_passes("stretch", rows, columns, by_column, forward=by_column and columns == 16)
