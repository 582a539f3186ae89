import json
import shutil
import sys
import tarfile
import tracemalloc

import numpy as np
import pytest
import torch

from complextorch_fast.modulation import DataError, classification, evaluation, load_checkpoint, predict
from complextorch_fast.modulation.recordings import open_recording
from tests.modulation.helpers import run, small

PAIRS = np.random.default_rng(0).integers(-100, 100, (80, 2))
SAMPLES = (PAIRS[:, 0] + 1j * PAIRS[:, 1]) / 128


def write_sigmf(folder, values=None, datatype="cf32_le", name="call.v1", capture=(), **fields):
    pytest.importorskip("sigmf")
    fields = {"datatype": datatype, "version": "1.2.0", "sample_rate": 1000.0, **fields}
    meta = {
        "global": {f"core:{key}": value for key, value in fields.items()},
        "captures": [{"core:sample_start": 0, **dict(capture)}],
        "annotations": [],
    }
    folder.mkdir(exist_ok=True)
    (SAMPLES.astype("<c8") if values is None else values).tofile(folder / f"{name}.sigmf-data")
    (path := folder / f"{name}.sigmf-meta").write_text(json.dumps(meta), "utf-8-sig")
    return path


def archived(folder, suffix):
    for meta in folder.glob("*.sigmf-meta"):
        meta.write_text(meta.read_text("utf-8-sig"))
    kind = {"": "tar", ".gz": "gztar", ".xz": "xztar", ".zip": "zip"}[suffix]
    made = shutil.make_archive(folder.parent / "made", kind, folder.parent, folder.name)
    return shutil.move(made, folder.parent / f"call.sigmf{suffix}")


def samples_of(path, channel=0):
    with open_recording(path, channel) as recording:
        return np.concatenate([recording.read(0, 7), recording.read(7, recording.length - 7)])


@pytest.mark.parametrize(
    ("datatype", "stored"),
    [
        ("cf32_be", (PAIRS / 128).astype(">f4")),
        ("cf64_le", (PAIRS / 128).astype("<f8")),
        ("ci32_le", (PAIRS << 24).astype("<i4")),
        ("ci16_le", (PAIRS << 8).astype("<i2")),
        ("ci16_be", (PAIRS << 8).astype(">i2")),
        ("cu16_le", (PAIRS + 128 << 8).astype("<u2")),
        ("ci8", PAIRS.astype("i1")),
        ("cu8", (PAIRS + 128).astype("u1")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_sigmf_datatypes(tmp_path, datatype, stored):
    np.testing.assert_array_equal(samples_of(write_sigmf(tmp_path, stored, datatype)), SAMPLES)


@pytest.mark.parametrize("name", ["call.v1.sigmf-data", "call.v1"])
def test_any_name_of_a_sigmf_pair(tmp_path, name):
    write_sigmf(tmp_path, PAIRS.astype("i1"), "ci8")
    np.testing.assert_array_equal(samples_of(tmp_path / name), SAMPLES)


@pytest.mark.parametrize("suffix", ["", ".gz", ".xz", ".zip"])
def test_sigmf_archives_and_channels(tmp_path, suffix):
    both = np.stack([0 * PAIRS, PAIRS << 8], 1).astype("<i2")
    write_sigmf(tmp_path / "call", both, "ci16_le", num_channels=2)
    np.testing.assert_array_equal(samples_of(archived(tmp_path / "call", suffix), channel=1), SAMPLES)
    with pytest.raises(DataError, match="no channel 2"):
        samples_of(tmp_path / f"call.sigmf{suffix}", channel=2)
    write_sigmf(tmp_path / "call", name="second")
    with pytest.raises(DataError, match="several recordings"):
        samples_of(archived(tmp_path / "call", suffix))


def test_a_bad_recording_is_named(monkeypatch, tmp_path):
    def written(name, content):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    write_sigmf(tmp_path, name="lost").with_suffix(".sigmf-data").unlink()
    tarfile.open(tmp_path / "empty.sigmf", "w").close()
    for path, cause in [
        (tmp_path / "absent", "No such file"),
        (tmp_path, "not a regular file"),
        (written("odd", bytes(13)), "no multiple of 8"),
        (written("sound", b"RIFF" + bytes(60)), "not raw complex64"),
        (written("rtl.cu8", bytes(64)), "not raw complex64"),
        (written("alone.sigmf-data", bytes(64)), r"alone\.sigmf-meta, is missing"),
        (written("cut.sigmf-meta", b'{"global"'), "damaged, or not SigMF"),
        (tmp_path / "lost.sigmf-meta", r"lost\.sigmf-data, are missing"),
        (tmp_path / "empty.sigmf", "no SigMF recording"),
        (write_sigmf(tmp_path, SAMPLES[:0], name="none"), "no samples"),
        (write_sigmf(tmp_path, datatype="rf32_le", name="real"), "is real and not I/Q"),
        (write_sigmf(tmp_path, name="changed", sha512="0" * 128), "hash does not match"),
        (write_sigmf(tmp_path, name="headed", capture={"core:header_bytes": 8}), "headers among its samples"),
    ]:
        with pytest.raises(DataError, match=cause):
            samples_of(path)
    monkeypatch.setitem(sys.modules, "sigmf", None)
    with pytest.raises(ImportError, match="pip install sigmf"):
        samples_of(tmp_path / "real.sigmf-meta")


@pytest.mark.parametrize("form", ["raw", "sigmf"])
def test_classify_gives_each_frames_class_or_silence(monkeypatch, capsys, tmp_path, trained, form):
    monkeypatch.setattr(evaluation, "SAMPLES_PER_BATCH", 64)
    frames, checkpoint = small(1, seed=5).frames[:7] * 0.1, load_checkpoint(trained)
    frames[2], frames[3], frames[4] = 0, -1 / 128, frames[4] / 100
    stream = np.append(frames.numpy(), np.ones(5, np.complex64))
    stream.tofile(path := tmp_path / "call.cfile")
    command = (
        "classify",
        trained,
        path if form == "raw" else write_sigmf(tmp_path, stream),
        "--out",
        tmp_path / "out",
    )
    run(*command, "--squelch", -50)
    lines = [json.loads(line) for line in (tmp_path / "out").read_text().splitlines()]
    expected = [checkpoint.classes[label] for label in predict(checkpoint.classifier(), frames).argmax(1)]
    assert [line["class"] for line in lines] == [*expected[:2], None, None, None, *expected[5:]]
    assert [line["sample"] for line in lines] == list(range(0, 7 * 32, 32))
    assert [line["power_db"] for line in lines[1:5]] == [-20, None, -42.1, -60]
    assert lines[1]["seconds"] == (None if form == "raw" else 0.032)
    printed = capsys.readouterr().out
    assert "7 frames of 32 samples, and 5 samples left over" in printed
    assert ["(silent)", "3", "42.9%"] in [line.split()[:3] for line in printed.splitlines()]
    with pytest.raises(SystemExit, match="exists"):
        run(*command)


@pytest.mark.parametrize(("length", "cause"), [(31, "one frame takes 32"), (64, "sample 40 is not finite")])
def test_classify_refuses_and_writes_nothing(tmp_path, trained, length, cause):
    np.where(np.arange(length) == 40, np.nan, SAMPLES[:length]).astype("<c8").tofile(tmp_path / "raw")
    with pytest.raises(SystemExit, match=cause):
        run("classify", trained, tmp_path / "raw", "--out", tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["raw"]


def test_a_long_recording_is_streamed(tmp_path, trained):
    with (tmp_path / "long").open("wb") as file:
        file.truncate(2**32)
    model = load_checkpoint(trained).classifier()
    tracemalloc.start()
    try:
        with open_recording(tmp_path / "long") as recording:
            first = next(classification.classify(model, recording, 32))
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()
    assert torch.equal(first.labels.unique(), torch.tensor([classification.SILENT]))
