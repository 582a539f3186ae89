"""Every contract case that has a CUDA C++ kernel runs under ASan and TSan, and each of them can fail."""

import pytest
import torch

import complextorch_fast as ctf
from tests.contract.cases import CASES
from tests.csrc.samples import launch
from tests.rigs import emulator
from tests.rigs.compare import differentiate


def run_contract_cases():
    launch("compose", torch.ones(2 * 192), 96, block=(192,))
    launch("reverse", torch.zeros(64), 1, block=(64,), shared_bytes=256)
    for case in CASES:
        for route in (route for route in case.routes if route.backend == "cuda"):
            print(case.name, flush=True)
            first, *rest = case.inputs("cpu")
            has_layouts = case.has_channels and first.dim() > 2
            for arranged in (first, ctf.channels_last(first)) if has_layouts else (first,):
                with route.taken():
                    differentiate(case.function, [arranged, *rest])


def read_past_a_tensor():
    launch("read_pack", torch.zeros(7), 4)


def leave_out_a_barrier():
    launch("reverse", torch.zeros(64), 0, block=(64,), shared_bytes=256)


@pytest.mark.parametrize("sanitizer", emulator.SANITIZER_LIBRARIES)
def test_kernels_are_clean(sanitizer):
    emulator.run_sanitized(sanitizer, run_contract_cases)


@pytest.mark.parametrize(
    ("sanitizer", "fault", "report"),
    [("address", read_past_a_tensor, "AddressSanitizer"), ("thread", leave_out_a_barrier, "data race")],
)
def test_planted_fault_is_reported(sanitizer, fault, report):
    with pytest.raises(AssertionError, match=f"(?s){report}.*samples.cu"):
        emulator.run_sanitized(sanitizer, fault)
