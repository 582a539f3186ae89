"""Every Triton configuration compiles cleanly for the real cards, on the oldest and the current Triton."""

import json
import os
import pkgutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.compile import launches

ROOT = Path(__file__).parents[2]
RELEASES = Path(os.environ.get("TRITON_RELEASES", ROOT / ".venv" / "tritons"))
OLDEST = "3.6.0"


def faults_of(module, architectures, release, cache):
    if not (RELEASES / release).is_dir() and not os.environ.get("CI"):
        pytest.skip(f"`make test` installs this Triton into {RELEASES / release}")
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    environment |= {"PYTHONPATH": str(RELEASES / release), "TRITON_CACHE_DIR": str(cache)}
    command = [sys.executable, "-m", "tests.compile", module, *map(str, architectures)]
    result = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    outcome = json.loads(result.stdout.splitlines()[-1])
    assert (outcome["triton"] == OLDEST) == (release == "oldest")
    return outcome["faults"]


@pytest.mark.parametrize("release", ["oldest", "current"])
@pytest.mark.parametrize("family", [module.name for module in pkgutil.iter_modules(launches.__path__)])
def test_compiles_cleanly(family, release, tmp_path):
    faults = faults_of(f"{launches.__name__}.{family}", (80, 90, 120), release, tmp_path)
    assert not faults, "\n".join(faults)


def test_planted_faults_are_found(tmp_path):
    found = "\n".join(faults_of("tests.compile.faulty", [90], "oldest", tmp_path))
    for fault in ("no HGMMA", "spills", "serialised", "bytes of shared memory"):
        assert fault in found
