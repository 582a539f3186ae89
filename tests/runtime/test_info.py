import torch

import complextorch_fast as ctf
from complextorch_fast.__main__ import main
from complextorch_fast.runtime import info
from complextorch_fast.runtime.backends import Backend


def test_info_gives_versions_and_every_path(capsys):
    main(["info"])
    printed = capsys.readouterr().out
    for expected in (
        ctf.__version__,
        torch.__version__.split("+")[0],
        "cpu: ",
        "PyTorch",
        "Triton",
        "CUDA C++",
    ):
        assert expected in printed


def test_a_card_lists_its_live_paths_and_why_others_are_off(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "Some Card")
    monkeypatch.setattr(info, "capability", lambda _: (9, 0))
    monkeypatch.setattr(info, "TRITON", Backend("Triton", lambda _: None))
    monkeypatch.setattr(info, "CUDA", Backend("CUDA C++", lambda _: "it was not built"))
    title, _, triton, cuda = info.report().split("\n\n")[1].splitlines()
    assert title.startswith("cuda:0: Some Card, compute capability 9.0")
    assert "live" in triton
    assert "off: it was not built" in cuda
