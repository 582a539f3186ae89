import torch

from complextorch_fast.nn import functional as F
from tests.contract.case import Case
from tests.rigs.routes import routes

ROUTES = routes("triton", ("gauss", "block", "native"))


def case(name, function, oracle, *shapes, thorough=False):
    return Case(name, function, oracle, shapes, ROUTES, has_channels=False, thorough=thorough)


def matmul_case(name, a, b, view_a=lambda a: a, view_b=lambda b: b, **options):
    return case(
        f"matmul-{name}",
        lambda a, b: F.matmul(view_a(a), view_b(b)),
        lambda a, b: view_a(a) @ view_b(b),
        a,
        b,
        **options,
    )


def hermitian(matrix):
    return matrix.mH


def bilinear_oracle(a, b, weight, bias):
    return torch.einsum("...i,kij,...j->...k", a.conj(), weight, b) + bias


CASES = [
    case("linear", F.linear, lambda x, w, b: x @ w.T + b, (5, 7), (3, 7), (3,), thorough=True),
    case("linear-3d", F.linear, lambda x, w: x @ w.T, (2, 35, 33), (67, 33)),
    case("linear-vector", F.linear, lambda x, w, b: x @ w.T + b, (40,), (33, 40), (33,)),
    case("linear-tall", F.linear, lambda x, w, b: x @ w.T + b, (530, 5), (3, 5), (3,)),
    matmul_case("batched", (2, 5, 7), (2, 7, 3)),
    matmul_case("shared-right", (2, 5, 7), (7, 3), thorough=True),
    matmul_case("shared-left", (1, 5, 7), (2, 7, 3)),
    matmul_case("broadcast", (2, 1, 3, 4), (2, 4, 5)),
    matmul_case("vectors", (9,), (9,)),
    matmul_case("matrix-vector", (2, 4, 9), (9,)),
    matmul_case("vector-matrix", (9,), (2, 9, 4)),
    matmul_case("hermitian-left", (2, 7, 5), (2, 7, 30), view_a=hermitian),
    matmul_case("hermitian-right", (2, 3, 20), (2, 30, 20), view_b=hermitian),
    matmul_case("conjugate-both", (3, 20), (20, 30), torch.conj, torch.conj),
    matmul_case("conjugate-transpose", (30, 7), (5, 7), torch.conj, torch.t),
    case("bilinear-outer", F.bilinear, bilinear_oracle, (4, 3), (4, 2), (5, 3, 2), (5,)),
    case("bilinear-inner", F.bilinear, bilinear_oracle, (2, 2, 3), (2, 2, 6), (2, 3, 6), (2,)),
]
