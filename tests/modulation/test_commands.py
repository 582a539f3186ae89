import json
import os
import shutil
import socket
import subprocess
import sys

import pytest
import torch

from complextorch_fast.modulation import Trainer, commands, load_checkpoint, load_radioml, predict, runs
from tests.modulation.helpers import cells_of, run, small, write_hdf5, write_pickle

QUICK = ("--epochs", 3, "--batch-size", 20)


def metrics_in(folder):
    return json.loads((folder / "metrics.json").read_text())


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*")}


def test_metrics_are_those_of_the_saved_weights_on_the_test_half(trained, data_file):
    data, metrics = load_radioml(data_file), metrics_in(trained)
    test = data.split(0).test
    predicted = predict(load_checkpoint(trained).classifier(), data.frames[test]).argmax(1)
    correct = (predicted == data.labels[test]).double()
    assert metrics["accuracy"] == correct.mean().item()
    assert metrics["accuracy_by_snr"] == {
        str(snr): correct[data.snr[test] == snr].mean().item() for snr in (-10, 10)
    }
    assert metrics["accuracy_from_0_db"] == metrics["accuracy_by_snr"]["10"]
    confusion = torch.tensor(metrics["confusion"])
    assert confusion.sum(1).tolist() == [6] * 11
    assert torch.equal(confusion.sum(0), predicted.bincount(minlength=11))
    assert (metrics["data"], metrics["synthetic"]) == ("mine.pkl", False)
    assert [metrics[f"{part}_frames"] for part in ("training", "validation", "test")] == [59, 7, 66]
    for name in ("accuracy_by_snr.png", "confusion_matrix.png"):
        assert (trained / name).read_bytes().startswith(b"\x89PNG")


def test_generated_frames_are_called_synthetic_everywhere(monkeypatch, capsys, figures, tmp_path, data_file):
    monkeypatch.setattr(commands, "generate", small)
    run("train", "--epochs", 2, "--out", tmp_path / "run")
    printed = capsys.readouterr()
    assert "66 unseen frames of synthetic data" in printed.out
    assert "2/2" in printed.err
    assert metrics_in(tmp_path / "run")["synthetic"]
    assert load_checkpoint(tmp_path / "run").synthetic
    run("evaluate", tmp_path / "run", "--data", data_file, "--out", tmp_path / "scores")
    assert "trained on synthetic data" in capsys.readouterr().out
    assert ["synthetic" in figure.get_suptitle() for figure in figures] == [True] * 4


def test_a_killed_run_resumes_to_the_same_result(monkeypatch, figures, tmp_path, trained, data_file):
    take_step = Trainer._take_step

    def interrupted(trainer, batch):
        if trainer.step == 4:
            raise KeyboardInterrupt
        return take_step(trainer, batch)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "_take_step", interrupted)
        with pytest.raises(SystemExit, match="130"):
            run("train", "--data", data_file, *QUICK, "--out", tmp_path, "--resume")
    assert list(contents(tmp_path)) == ["checkpoint.pt"]
    assert load_checkpoint(tmp_path).progress["step"] == 3
    run("train", "--out", tmp_path, "--resume")
    assert metrics_in(tmp_path) == metrics_in(trained)
    torch.testing.assert_close(
        *(load_checkpoint(each).weights for each in (tmp_path, trained)), rtol=0, atol=0
    )


def test_a_run_is_replaced_or_extended_only_when_asked(figures, tmp_path, trained, data_file):
    folder = shutil.copytree(trained, tmp_path / "run")
    other = write_pickle(tmp_path / "other.pkl", cells_of(small(seed=1)))
    for options, cause in [
        ((), "--resume to go on, --overwrite"),
        (("--resume", "--seed", 1), "has --seed 0, and cannot go on with 1"),
        (("--resume", "--epochs", 2), "has --epochs 3"),
        (("--resume", "--model", "cnn2"), "has --model compact"),
        (("--resume", "--data", other), "other frames, those of mine.pkl"),
        (("--overwrite", "--data", tmp_path / "absent.pkl"), r"cannot load .*absent\.pkl: No such file"),
    ]:
        with pytest.raises(SystemExit, match=cause):
            run("train", "--out", folder, *options)
    with runs.claimed(folder), pytest.raises(SystemExit, match="another process"):
        run("train", "--out", folder, "--resume")
    with pytest.raises(SystemExit, match="holds a training run"):
        run("evaluate", folder, "--data", other, "--out", folder, "--overwrite")
    assert contents(folder) == contents(trained)

    run("train", "--out", folder, "--resume", "--epochs", 4)
    assert metrics_in(folder)["history"][:-1] == metrics_in(trained)["history"]
    run("train", "--out", folder, "--overwrite", "--epochs", 1, "--data", other)
    assert (metrics_in(folder)["data"], len(metrics_in(folder)["history"])) == ("other.pkl", 1)


def test_a_failed_save_leaves_the_checkpoint_whole(monkeypatch, tmp_path, trained):
    def fills_the_disk(content, file):
        file.write(b"PK")
        raise OSError(28, "No space left on device")

    folder = shutil.copytree(trained, tmp_path / "run")
    monkeypatch.setattr(torch, "save", fills_the_disk)
    with pytest.raises(SystemExit, match="No space left"):
        run("train", "--out", folder, "--resume", "--epochs", 4)
    assert contents(folder) == contents(trained)
    assert not list(folder.glob("*.partial"))


def test_version_1_of_the_checkpoint(trained):
    """Files that users hold have this layout. To change it, raise the version."""
    content = torch.load(trained / "checkpoint.pt", weights_only=True)
    assert {key: type(value).__name__ for key, value in content.items()} == {
        **dict.fromkeys(("format", "model", "source"), "str"),
        **dict.fromkeys(("version", "samples"), "int"),
        **dict.fromkeys(("settings", "progress"), "dict"),
        **{"classes": "list", "synthetic": "bool", "seen": "Tensor", "weights": "OrderedDict"},
    }
    assert (content["format"], content["version"]) == ("complextorch_fast.modulation", 1)
    assert set(content["settings"]) == {"model", "seed", "epochs", "batch_size", "rotate", "amp", "data"}
    assert set(content["progress"]) == {"step", "history", "loss_in_epoch", "weights", "optimizer"}
    assert {
        key: tuple(value.shape) for key, value in content["weights"].items() if key.endswith("weight")
    } == {
        "first.weight": (16, 1, 9),
        "body.0.weight": (2, 2, 16),
        "body.1.weight": (32, 16, 5),
        **dict.fromkeys(("body.2.weight", "body.4.weight", "body.6.weight"), (2, 2, 32)),
        **dict.fromkeys(("body.3.weight", "body.5.weight"), (32, 32, 3)),
        "head.0.weight": (32,),
        "head.1.weight": (11, 32),
    }


def test_a_bad_checkpoint_is_named(tmp_path, trained):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    whole, path = (trained / "checkpoint.pt").read_bytes(), tmp_path / "bad.pt"
    good, middle = (
        torch.load(trained / "checkpoint.pt"),
        whole.index(load_checkpoint(trained).seen.numpy().tobytes()),
    )
    for content, cause in [
        (whole[:middle], "truncated"),
        (whole[:middle] + bytes(8) + whole[middle + 8 :], "it is damaged"),
        (good["weights"], "not a checkpoint"),
        (good | {"model": MakesFolder()}, "not a checkpoint"),
        (good | {"version": 2}, "version 2, and this release reads version 1"),
        (good | {"model": "compact_iq"}, "do not fit"),
        (good | {"weights": None}, "has not finished an epoch"),
    ]:
        path.write_bytes(content) if isinstance(content, bytes) else torch.save(content, path)
        with pytest.raises(SystemExit, match=cause):
            run("classify", path, path)
    assert not (tmp_path / "made").exists()


def test_evaluate_leaves_out_seen_frames_and_matches_classes_by_name(
    figures, capsys, tmp_path, trained, data_file
):
    run("evaluate", trained, "--data", data_file, "--out", tmp_path / "same")
    assert "Left out 66 frames that it was trained or validated on" in capsys.readouterr().out
    expected = metrics_in(trained)
    assert metrics_in(tmp_path / "same")["confusion"] == expected["confusion"]
    with pytest.raises(SystemExit, match="--overwrite"):
        run("evaluate", trained, "--data", data_file, "--out", tmp_path / "same")

    # Another order of frames, and other numbers for the classes.
    cells = {key: cell[::-1] for key, cell in cells_of(small()).items() if key[0] in ("QPSK", "WBFM")}
    cells["2FSK", 10] = cells_of(small(seed=1))["GFSK", 10]
    run("evaluate", trained, "--data", write_pickle(tmp_path / "part.pkl", cells), "--out", tmp_path / "part")
    part = metrics_in(tmp_path / "part")
    assert part["confusion"] == [[0] * 11] * 9 + expected["confusion"][9:]
    assert part["left_out"] == {"seen_in_training": 12, "of_unknown_classes": 6, "unknown_classes": ["2FSK"]}
    with pytest.raises(SystemExit, match="none of the model's classes"):
        run(
            "evaluate", trained, "--data", write_pickle(tmp_path / "no.pkl", {("2FSK", 0): cells["2FSK", 10]})
        )


def test_evaluate_takes_frames_of_another_length(capsys, tmp_path, trained):
    run("evaluate", trained, "--data", write_pickle(tmp_path / "long.pkl", cells_of(small(1, samples=77))))
    assert "22 unseen frames of long.pkl" in capsys.readouterr().out


def test_hdf5_trains_as_the_same_frames_in_a_pickle_do(figures, tmp_path, trained):
    run("train", "--data", write_hdf5(tmp_path / "mine.h5", small()), *QUICK, "--out", tmp_path)
    assert metrics_in(tmp_path)["history"] == metrics_in(trained)["history"]


def test_names_stay_text_and_silent_frames_do_no_harm(capsys, tmp_path):
    names = ["$\\frac{", "$x^2$", "\x1b[2Jred\n"]
    cells = dict(zip(((name, 0) for name in names), cells_of(small(samples=5)).values(), strict=False))
    cells[names[0], 0][:] = 0
    run("train", "--data", write_pickle(tmp_path / "$\\b$\x1b.pkl", cells), "--epochs", 1, "--out", tmp_path)
    small().frames.numpy().tofile(tmp_path / "raw")
    run("classify", tmp_path, tmp_path / "raw")
    assert "\x1b" not in capsys.readouterr().out
    assert metrics_in(tmp_path)["classes"] == sorted(names)


@pytest.mark.parametrize(
    ("command", "package"), [("train", "tqdm"), ("train", "matplotlib"), ("compare", "scipy")]
)
def test_a_missing_package_is_named_before_any_work(monkeypatch, tmp_path, command, package):
    for needed in ("tqdm", "matplotlib"):
        pytest.importorskip(needed)
    monkeypatch.setitem(sys.modules, package, None)
    monkeypatch.setattr(pytest, "importorskip", lambda _: None)
    with pytest.raises(SystemExit, match=f"pip install {package}"):
        run(command, "--out", tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_info_needs_no_extra():
    absent = dict.fromkeys(("tqdm", "matplotlib", "scipy", "h5py", "sigmf"))
    script = f"import sys; sys.modules.update({absent}); from complextorch_fast.__main__ import *; main()"
    assert "PyTorch" in subprocess.check_output([sys.executable, "-c", script, "info"], text=True)


@pytest.mark.skipif(not torch.distributed.is_available(), reason="needs torch.distributed")
def test_two_processes_resume_a_run_and_one_reports(tmp_path, trained, data_file):
    folder = shutil.copytree(trained, tmp_path / "run")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    loopback = {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(port),
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    }
    environment = os.environ | loopback | {"WORLD_SIZE": "2", "CUDA_VISIBLE_DEVICES": ""}
    command = [
        sys.executable,
        "-m",
        "complextorch_fast",
        "train",
        "--out",
        folder,
        "--resume",
        "--epochs",
        "6",
    ]
    processes = [
        subprocess.Popen(command, env=environment | {"RANK": rank}, stdout=subprocess.PIPE, text=True)
        for rank in "01"
    ]
    try:
        printed = [process.communicate(timeout=600)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0, 0]
    assert ("66 unseen frames" in printed[0], printed[1]) == (True, "")
    metrics = metrics_in(folder)
    assert len(metrics["history"]) == 6
    assert metrics["history"][-1]["training_loss"] < metrics["history"][2]["training_loss"]
    # The ranks shared the test half, and must have found what one process does with the saved weights.
    assert (
        runs.evaluate(load_checkpoint(folder), load_radioml(data_file))["confusion"] == metrics["confusion"]
    )
