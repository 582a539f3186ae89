import torch

from complextorch_fast.nn import functional as F
from tests.contract.case import Case


def oracle(z):
    return torch.complex(z.real.clamp(min=0), z.imag.clamp(min=0))


CASES = [
    Case("crelu", F.crelu, oracle, [(3, 5, 7)], thorough=True),
    Case("crelu-scalar", F.crelu, oracle, [()], has_channels=False),
    Case("crelu-inplace", lambda z: F.crelu(z.clone(), inplace=True), oracle, [(3, 5, 4, 3)]),
]
