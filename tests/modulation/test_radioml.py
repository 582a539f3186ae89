import bz2
import gzip
import io
import lzma
import os
import pickle
import sys
import tarfile
import tracemalloc
import zipfile

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from complextorch_fast.modulation import DataError, load_radioml
from tests.modulation.helpers import small, write_hdf5


def cell(frames=2, samples=8, seed=0):
    return np.random.default_rng(seed).standard_normal((frames, 2, samples)).astype(np.float32)


def expected_frames(*cells):
    pairs = torch.from_numpy(np.concatenate(cells).astype(np.float64))
    frames = torch.complex(pairs[:, 0], pairs[:, 1])
    return (frames / frames.abs().square().mean(1, keepdim=True).sqrt()).to(torch.complex64)


def tarred(files, compression="bz2"):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode=f"w:{compression}") as archive:
        for name, content in files.items():
            (member := tarfile.TarInfo(name)).size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


PICKLED = pickle.dumps({("A", 0): cell(40)}, 0)
FILES = {"LICENSE.TXT": b"Terms", "._set.pkl": b"}.", "folder/set.pkl": PICKLED, "README": b"(c) Someone"}
PACKED = {
    **{f"tar.{kind}": tarred(FILES, kind) for kind in ("bz2", "gz", "xz", "")},
    **{module.__name__: module.compress(PICKLED) for module in (bz2, gzip, lzma)},
    "zip": zipped(FILES),
}


@pytest.fixture
def load(tmp_path):
    def load(content, protocol=4):
        path = tmp_path / "frames.pkl"
        path.write_bytes(content if isinstance(content, bytes) else pickle.dumps(content, protocol))
        return load_radioml(path)

    return load


@pytest.mark.parametrize("protocol", range(6))
@pytest.mark.parametrize("name", [str, str.encode, np.str_, np.bytes_])
@pytest.mark.parametrize("snr", [int, float, np.int64])
def test_python_3_forms_with_unequal_cells(load, protocol, name, snr):
    cells = {("QPSK", 2): cell(3, seed=1), ("8PSK", 18): cell(1, seed=2), ("QPSK", -20): cell(2, seed=3)}
    data = load({(name(key[0]), snr(key[1])): value for key, value in cells.items()}, protocol)
    assert data.classes == ("8PSK", "QPSK")
    assert data.labels.tolist() == [0, 1, 1, 1, 1, 1]
    assert data.snr.tolist() == [18, -20, -20, 2, 2, 2]
    assert not data.synthetic
    torch.testing.assert_close(data.frames, expected_frames(*(cells[key] for key in sorted(cells))))


@pytest.mark.parametrize(
    "string",
    [lambda raw: b"S" + repr(raw)[1:].encode() + b"\n", lambda raw: b"U" + bytes([len(raw)]) + raw],
    ids=["text", "binary"],
)
def test_python_2_forms(load, string):
    frames = cell()
    dtype = b"cnumpy\ndtype\n(%bI0\nI1\ntR(I3\n%bNNNI-1\nI-1\nI0\ntb" % (string(b"f4"), string(b"<"))
    array = b"cnumpy.core.multiarray\n_reconstruct\n(cnumpy\nndarray\n(I0\nt%btR" % string(b"b")
    state = b"(I1\n(I2\nI2\nI8\nt%bI00\n%btb" % (dtype, string(frames.tobytes()))
    data = load(b"(d(%bI-4\nt%b%bs." % (string(b"WBFM"), array, state))
    assert (data.classes, data.snr.tolist()) == (("WBFM",), [-4, -4])
    torch.testing.assert_close(data.frames, expected_frames(frames))


def test_a_text_pickle_with_windows_line_ends(load):
    torch.testing.assert_close(load(PICKLED.replace(b"\n", b"\r\n")).frames, expected_frames(cell(40)))


STORAGES = {
    "big-endian": lambda frames: frames.astype(">f4"),
    "double": lambda frames: frames.astype(np.float64),
    "fortran": np.asfortranarray,
    "interleaved": lambda frames: frames.transpose(0, 2, 1).copy().transpose(0, 2, 1),
    "tiny": lambda frames: frames * np.float32(1e-30),
    "huge": lambda frames: frames.astype(np.float64) * 1e300,
}


@pytest.mark.parametrize("protocol", [2, 5])
@pytest.mark.parametrize("storage", STORAGES)
def test_storage_and_scale_do_not_matter(load, storage, protocol):
    data = load({("A", 0): STORAGES[storage](cell(3))}, protocol)
    torch.testing.assert_close(data.frames, expected_frames(cell(3)))


def test_a_silent_frame_stays_zero(load):
    assert not load({("A", 0): 0 * cell()}).frames.any()


@pytest.mark.parametrize("protocol", [0, 2, 5])
def test_every_truncation_is_named(load, protocol):
    whole = pickle.dumps({("A", 0): cell(1, 2)}, protocol)
    for length in range(1, len(whole)):
        with pytest.raises(DataError, match="truncated"):
            load(whole[:length])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"time,i,q\n0,1,2\n", "not a pickle"),
        (tarred({"LICENSE": b"Terms"}), "no pickle in it"),
        (zipped({"a": PICKLED, "b": PICKLED}), "several pickles"),
        (tarred({"set.hdf5": b"\x89HDF\r\n"}), "must be unpacked"),
        ([cell()], "holds a list"),
        (cell(), "holds an array"),
        ({}, "no frames"),
        ({("A", 0): cell(0)}, "no frames"),
        ({"A": cell()}, r"not a \(class, SNR\) pair"),
        ({("A", 0.5): cell()}, "whole dB"),
        ({("A", np.nan): cell()}, "whole dB"),
        ({("A", 0): cell(), (b"A", 0): cell()}, "twice"),
        ({("A", 0): [1.0]}, "not an array of real numbers"),
        ({("A", 0): cell().astype(np.complex64)}, "not an array of real numbers"),
        ({("A", 0): cell().astype(object)}, "not numbers or text"),
        ({("A", 0): np.zeros(2, [("field", object)])}, "not numbers or text"),
        ({("A", 0): cell().transpose(0, 2, 1)}, r"shape \(2, 8, 2\)"),
        ({("A", 0): cell(), ("B", 0): cell(samples=9)}, "differ in length"),
        ({("A", 0): cell(), ("B", 2): cell() * np.nan}, r"\('B', 2\) hold values that are not finite"),
        ({("A", 0): cell() * np.inf}, "not finite"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_its_cause(load, content, cause):
    with pytest.raises(DataError, match=rf"frames\.pkl: .*{cause}"):
        load(content)


@pytest.mark.parametrize("opcode", [pickle.LONG_BINPUT, pickle.BINBYTES, pickle.BYTEARRAY8, pickle.FRAME])
def test_a_damaged_length_takes_little_memory(load, opcode):
    tracemalloc.start()
    try:
        with pytest.raises(DataError):
            load(pickle.EMPTY_DICT + opcode + (2**28).to_bytes(8, "little"))
        assert tracemalloc.get_traced_memory()[1] < 2**27
    finally:
        tracemalloc.stop()


def test_a_missing_file(tmp_path):
    with pytest.raises(DataError, match="No such file"):
        load_radioml(tmp_path / "absent.pkl")


def test_a_file_cannot_run_code(load, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(DataError, match="mkdir"):
        load({("A", 0): MakesFolder()})
    assert not (tmp_path / "made").exists()


@given(st.data())
def test_a_damaged_byte_gives_finite_frames_or_a_data_error(load, data):
    damaged = bytearray(pickle.dumps({("A", 0): cell(1, 2)}, 2))
    damaged[data.draw(st.integers(0, len(damaged) - 1))] = data.draw(st.integers(0, 255))
    try:
        frames = load(bytes(damaged)).frames
    except DataError:
        return
    assert frames.isfinite().all()


@pytest.mark.parametrize("form", PACKED)
def test_archives_read_as_the_pickle_does_and_truncation_is_named(load, form):
    torch.testing.assert_close(load(PACKED[form]).frames, expected_frames(cell(40)))
    with pytest.raises(DataError, match="truncated"):
        load(PACKED[form][: len(PACKED[form]) // 3])


@pytest.mark.parametrize("form", ["tar.gz", "gzip"])
def test_an_archives_checksum_is_tested(load, form):
    with pytest.raises(DataError, match="damaged"):
        load(PACKED[form][:-8] + bytes(4) + PACKED[form][-4:])


def test_hdf5_frames_index_as_a_tensor_does(tmp_path):
    expected = small(2)
    data = load_radioml(
        write_hdf5(tmp_path / "set.h5", expected, X=1e-9 * torch.view_as_real(expected.frames).numpy())
    )
    assert (data.frames.shape, data.classes[:2]) == (expected.frames.shape, ("class 0", "class 1"))
    torch.testing.assert_close((data.labels, data.snr), (expected.labels, expected.snr))
    for rows in (3, -1, slice(None), slice(5, 2), torch.tensor([9, 2, 9]), expected.snr > 0):
        torch.testing.assert_close(data.frames[rows], expected.frames[rows])


def test_an_hdf5_file_is_read_only_where_it_is_indexed(tmp_path):
    with pytest.importorskip("h5py").File(tmp_path / "set.h5", "w") as file:
        file.create_dataset("X", (24, 2**15, 2), "f4", chunks=(1, 2**15, 2))[5] = np.nan
        file["Y"], file["Z"] = np.eye(24), np.zeros(24)
    data = load_radioml(tmp_path / "set.h5")
    assert (data.classes[0], data.classes[-1]) == ("OOK", "OQPSK")
    assert not data.frames[4].any()
    with pytest.raises(DataError, match=r"set\.h5: frame 5 holds values that are not finite"):
        data.frames[3:7]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"Z": None}, "no array Z"),
        ({"X": np.zeros((22, 2, 32))}, r"X has shape \(22, 2, 32\)"),
        ({"Y": np.zeros(22)}, "Y and Z have shapes"),
        ({"Y": np.ones((22, 2)) / 2}, "row 0 of its Y is not one-hot"),
        ({"Z": np.full(22, np.nan)}, "whole dB"),
    ],
)
def test_a_bad_hdf5_file_is_named_with_its_cause(tmp_path, changes, cause):
    with pytest.raises(DataError, match=cause):
        load_radioml(write_hdf5(tmp_path / "set.h5", small(1), **changes))


def test_a_truncated_hdf5_file_and_a_missing_h5py(monkeypatch, load, tmp_path):
    whole = write_hdf5(tmp_path / "set.h5", small(1)).read_bytes()
    with pytest.raises(DataError, match="truncated"):
        load(whole[:-100])
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(ImportError, match="pip install h5py"):
        load(whole)
