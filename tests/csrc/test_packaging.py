"""Each way of installing gives a package that runs outside the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
NOT_SOURCE = shutil.ignore_patterns(".*", "build", "dist", "*.so", "*.egg-info", "__pycache__", "shared")
PIP_INSTALL = (sys.executable, "-m", "pip", "install", "--no-deps", "--no-cache-dir", "--verbose")
# The quickest build there is: PTX for one architecture, and unoptimised bindings.
QUICK = {"CUDAARCHS": "90-virtual", "CMAKE_BUILD_TYPE": "None"}

needs_nvcc = pytest.mark.skipif(shutil.which("nvcc") is None, reason="needs nvcc")

# No card is visible, so a CUDA tensor's device is all that can be put to the extension.
PROBE = """
import contextlib, json, site, sys, warnings
site.addsitedir(sys.argv[1])
sys.path += sys.argv[2:]
import torch
import complextorch_fast as ctf
from complextorch_fast.runtime import backends

z = torch.randn(4, 3, 5, dtype=torch.complex64, requires_grad=True)
ctf.nn.CReLU()(ctf.nn.BatchNorm1d(3)(z)).abs().sum().backward()
torch.cuda.device = lambda _: contextlib.nullcontext()
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    reasons = [backends.CUDA.declines(torch.device("cuda", 0)) for _ in range(3)]
extension = sys.modules.get(backends.EXTENSION)
print(json.dumps({
    "folder": ctf.__path__[0],
    "trains": bool(z.grad.isfinite().all() and z.grad.any()),
    "architectures": extension and extension.architectures,
    "reason": reasons[-1],
    "warnings": [str(each.message) for each in caught],
}))
"""


def run(*command, cwd, **variables):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("CUDA")}
    return subprocess.run(
        command,
        cwd=cwd,
        env=inherited | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def succeed(*command, cwd, **variables):
    result = run(*command, cwd=cwd, **variables)
    assert result.returncode == 0, result.stdout[-8000:]
    return result.stdout


def probe(site, expected_folder=None):
    """Use the package in ``site``. With -S, a copy installed in this environment cannot stand in for it."""
    dependencies = [path for path in sys.path if path.endswith("-packages")]
    command = (sys.executable, "-I", "-S", "-c", PROBE, site, *dependencies)
    found = json.loads(succeed(*command, cwd=site, CUDA_VISIBLE_DEVICES="").splitlines()[-1])
    assert Path(found["folder"]) == (expected_folder or site) / "complextorch_fast"
    assert Path(found["folder"], "py.typed").exists()
    assert found["trains"]
    assert len(found["warnings"]) == 1
    assert found["reason"] in found["warnings"][0]
    return found


def path_without_nvcc(folder):
    folder.mkdir()
    for directory in os.get_exec_path():
        for tool in Path(directory).glob("*"):
            if tool.name != "nvcc" and not (folder / tool.name).is_symlink():
                (folder / tool.name).symlink_to(tool)
    return str(folder)


@pytest.fixture
def checkout(tmp_path):
    return shutil.copytree(ROOT, tmp_path / "checkout", ignore=NOT_SOURCE)


@pytest.fixture
def small_checkout(checkout):
    """Without the norm and softmax kernels, which take most of a build's time."""
    for family in ("norm", "softmax"):
        for source in (checkout / "csrc" / family).glob("*.cu"):
            source.unlink()
        empty = f"namespace ctf {{ template <class Def> void export_{family}(Def) {{}} }}"
        (checkout / "csrc" / family / "api.h").write_text(empty)
    return checkout


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """The folder of an sdist and of the wheel built from it, and the build's log."""
    source = shutil.copytree(ROOT, tmp_path_factory.mktemp("release") / "checkout", ignore=NOT_SOURCE)
    log = succeed(sys.executable, "-m", "build", cwd=source, CUDAFLAGS="--resource-usage")
    return source / "dist", log


@needs_nvcc
def test_every_kernel_compiles_for_every_card_without_spills_or_warnings(release):
    _, log = release
    kernels = {}
    for name, architecture in re.findall(r"Compiling entry function '(\w+)' for '(\w+)'", log):
        kernels.setdefault(architecture, set()).add(name)
    assert kernels.keys() == {"sm_80", "sm_90", "sm_120"}
    assert kernels["sm_80"] == kernels["sm_90"] == kernels["sm_120"]
    spills = re.findall(r"properties for (\S+)\s+.* (\d+) bytes spill stores, (\d+) bytes spill loads", log)
    assert len(spills) >= 3 * len(kernels["sm_90"])
    assert [name for name, *sizes in spills if sizes != ["0", "0"]] == []
    assert re.findall(r".*(?:: warning|ptxas warning|nvcc warning).*", log) == []


@needs_nvcc
def test_wheel_runs_and_declines_a_card_that_it_cannot_use(release, tmp_path):
    (wheel,) = release[0].glob("*.whl")
    succeed(*PIP_INSTALL, "--target", tmp_path, wheel, cwd=tmp_path)
    found = probe(tmp_path)
    assert found["architectures"] == ["sm_80", "sm_90", "sm_120"]
    assert re.search(r"cannot run on cuda:0 \(.*(driver|device)", found["reason"])
    assert list(tmp_path.glob("*.dist-info/licenses/LICENSE"))
    (library,) = tmp_path.glob("complextorch_fast/_C.*")
    assert not re.search("torch|cudart", succeed("readelf", "--dynamic", library.name, cwd=library.parent))


@needs_nvcc
def test_sdist_builds_for_the_chosen_card_only(release, tmp_path):
    (sdist,) = release[0].glob("*.tar.gz")
    succeed(*PIP_INSTALL, "--target", tmp_path, sdist, cwd=tmp_path, **QUICK)
    assert probe(tmp_path)["architectures"] == ["sm_90"]


def test_git_url_installs_without_nvcc_and_says_so_once(checkout, tmp_path):
    shutil.copy(ROOT / ".gitignore", checkout)
    author = ("-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    for command in (("init",), ("add", "."), (*author, "commit", "--message=Everything")):
        succeed("git", *command, cwd=checkout)
    site, path = tmp_path / "site", path_without_nvcc(tmp_path / "bin")
    succeed(*PIP_INSTALL, "--target", site, f"git+{checkout.as_uri()}", cwd=tmp_path, PATH=path)
    found = probe(site)
    assert found["architectures"] is None
    assert "Reinstall with nvcc" in found["warnings"][0]


@needs_nvcc
def test_editable_install_builds_in_place(small_checkout, tmp_path):
    site = tmp_path / "site"
    succeed(*PIP_INSTALL, "--target", site, "--editable", small_checkout, cwd=tmp_path, **QUICK)
    assert probe(site, small_checkout)["architectures"] == ["sm_90"]


@needs_nvcc
def test_compile_error_fails_the_install(small_checkout, tmp_path):
    (small_checkout / "csrc/device/device.cu").write_text("__global__ void kernel() { planted_fault(); }")
    result = run(*PIP_INSTALL, "--target", tmp_path / "site", small_checkout, cwd=tmp_path, **QUICK)
    assert result.returncode != 0
    assert '"planted_fault" is undefined' in result.stdout
    assert not (tmp_path / "site/complextorch_fast").exists()
