import re
import shutil
import subprocess

import pytest

from tests.rigs.emulator import CSRC


@pytest.mark.skipif(shutil.which("nvcc") is None, reason="needs nvcc")
def test_aligned_kernels_move_sixteen_bytes_at_a_time_and_use_no_atomics(tmp_path):
    target = tmp_path / "norm.ptx"
    subprocess.run(
        ["nvcc", "-std=c++17", "-arch=sm_90", "-ptx", f"-I{CSRC}", CSRC / "norm/norm.cu", "-o", target],
        check=True,
    )
    ptx = target.read_text()
    assert not re.search(r"\b(atom|red)\.", ptx)
    aligned = {
        kernel.partition("(")[0]: kernel
        for kernel in ptx.split(".entry ")[1:]
        if re.match(r"\w+ILi2E", kernel)
    }
    assert len(aligned) == 6
    for name, kernel in aligned.items():
        loads, stores = (re.findall(rf"{op}\.global\S*\.v([24])\.[fb]32", kernel) for op in ("ld", "st"))
        assert loads.count("4") >= 4, name
        # Only a group's first value, the shift of its sums, is loaded alone.
        assert loads.count("2") <= 3, name
        assert set(stores) == ({"4"} if re.search("forward|backward", name) else set()), name
