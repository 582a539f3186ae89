import torch

from complextorch_fast.ops.loss import kernel, penalty_kernel

KERNELS = [(penalty_kernel, "penalise", ["LDG.E.64"])]


def launch_all():
    z = torch.empty(5, dtype=torch.complex64)
    for kind in penalty_kernel.PENALTIES:
        for reduction, real in (("none", torch.empty(5)), ("mean", torch.empty(()))):
            kernel.forward(real, z, z, kind, 1.0, reduction)
            kernel.backward(real, z, z, kind, 1.0, reduction)
