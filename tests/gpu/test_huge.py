"""A tensor past 2^31 real elements through each op's kernel.

No oracle can hold that much, so the batch is a small one repeated: the output and the input's gradient must
repeat too, and each parameter's gradient must grow by the number of repeats. Batch statistics do not change.
"""

import fcntl

import pytest
import torch

import complextorch_fast as ctf
from tests.contract.test_contract import THOROUGH, arranged, random_grad, runs_in_layouts
from tests.rigs.compare import by_oracle, differentiate, poisoned_memory, relative_error
from tests.rigs.routes import HAS_GPU, KERNEL_DEVICE, Route

COMPLEX_ELEMENTS = 2**30 + 2**20 if HAS_GPU else 0
BYTES_NEEDED = 64 * 2**30
ELEMENTS_COMPARED_AT_ONCE = 2**26
# These catch a wrong offset. Rounding is the contract suite's business, and is larger in sums this long.
VALUE_TOLERANCE, SUM_TOLERANCE = 1e-4, 1e-2


def kernel_or_default(run):
    case, route, _ = run.values
    has_kernel = any(each.backend for each in case.routes)
    return route.backend if has_kernel else route == Route(KERNEL_DEVICE)


@pytest.fixture
def the_card_alone():
    if HAS_GPU and torch.cuda.mem_get_info()[1] < BYTES_NEEDED:
        pytest.skip(f"needs a card with {BYTES_NEEDED >> 30} GiB")
    with open(__file__) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
        torch.cuda.empty_cache()


@pytest.mark.usefixtures("the_card_alone")
@pytest.mark.parametrize(
    ("case", "route", "last"), list(filter(kernel_or_default, runs_in_layouts(THOROUGH)))
)
def test_repeated_batch(case, route, last):
    first, *rest = arranged(case, route, last)
    grad = random_grad(case, [first, *rest])
    exact = by_oracle(case.oracle, [first, *rest], grad)
    repeats = COMPLEX_ELEMENTS // max(first.numel(), grad.numel()) + 2
    with route.taken(), poisoned_memory():
        actual = differentiate(
            case.function, [repeated(first, repeats, last), *rest], repeated(grad, repeats, last)
        )
    for name in ("output", "grad 0"):
        assert worst_repeat_error(actual.pop(name), exact[name], repeats) <= VALUE_TOLERANCE, name
    for name, total in actual.items():
        assert relative_error(total / repeats, exact[name]) <= SUM_TOLERANCE, name


def repeated(tensor, repeats, last):
    tensor = tensor.expand(repeats, *tensor.shape).flatten(0, 1)
    return ctf.channels_last(tensor) if last else tensor


def worst_repeat_error(actual, exact, repeats):
    exact = exact.to(actual.device, actual.dtype)
    chunks = actual.unflatten(0, (repeats, -1)).split(ELEMENTS_COMPARED_AT_ONCE // exact.numel())
    return (torch.stack([(chunk - exact).abs().max() for chunk in chunks]).max() / exact.abs().max()).item()


@pytest.mark.parametrize("fault", [torch.nan, 0])
def test_one_bad_element_at_the_end_is_caught(fault):
    exact = torch.ones(2, 3, dtype=torch.complex128)
    actual = repeated(exact.to(torch.complex64), 5, last=False)
    assert worst_repeat_error(actual, exact, 5) == 0
    actual[-1, -1] = fault
    assert not worst_repeat_error(actual, exact, 5) <= VALUE_TOLERANCE
