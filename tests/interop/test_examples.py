"""The examples, at a tiny size."""

import os
import re
import runpy
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.interop.helpers import LOOPBACK

ROOT = Path(__file__).parents[2]


def main_of(name):
    return runpy.run_path(str(ROOT / "examples" / name))["main"]


def test_accelerating_a_model(capsys):
    main_of("accelerate_model.py")(["--width=2", "--batch=4", "--length=16", "--steps=1"])
    printed = capsys.readouterr().out
    assert "fused with" in printed
    assert float(re.search(r"change in the output: (\S+)", printed)[1]) < 1e-5


def test_the_u_net_removes_noise(capsys):
    main_of("denoise_kspace.py")(["--width=4", "--batch=2", "--steps=40", "--snr=0"])
    noisy, denoised = map(float, re.findall(r"(\S+) dB", capsys.readouterr().out))
    assert denoised > noisy + 0.5


def test_the_u_net_reads_undersampled_k_space_of_any_size_and_scale(tmp_path, capsys):
    main, path = main_of("denoise_kspace.py"), tmp_path / "kspace.npy"
    kspace = 1e30 * np.exp(1j * np.arange(67 * 65)).reshape(67, 65)
    kspace[::2] = 0
    np.save(path, kspace)
    main([str(path), "--width=2", "--batch=2", "--steps=1"])
    assert re.search(r"\d dB denoised", capsys.readouterr().out)

    np.save(path, kspace.real)
    with pytest.raises(SystemExit):
        main([str(path)])
    assert "must be complex" in capsys.readouterr().err


def test_training_under_torchrun():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    example = ["examples/train_distributed.py", "--fsdp", "--width=8", "--batch=16", "--steps=30"]
    done = subprocess.run(
        [sys.executable, "-m", "torch.distributed.run", *launch, *example],
        cwd=ROOT,
        env={**os.environ, **LOOPBACK, "PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    first, *_, last = map(float, re.findall(r"loss (\S+)", done.stdout))
    assert last < 0.8 * first
