import pytest

from tests.modulation.helpers import cells_of, run, small, write_pickle


@pytest.fixture
def figures(monkeypatch):
    """The figures that were made. Drawing them takes longer than a short training, so none is."""
    made = []
    figure = pytest.importorskip("matplotlib.figure").Figure
    monkeypatch.setattr(figure, "savefig", lambda self, *_, **__: made.append(self))
    return made


@pytest.fixture(scope="session")
def data_file(tmp_path_factory):
    return write_pickle(tmp_path_factory.mktemp("data") / "mine.pkl", cells_of(small()))


@pytest.fixture(scope="session")
def trained(tmp_path_factory, data_file):
    """A finished run, which no test may change."""
    folder = tmp_path_factory.mktemp("trained")
    run("train", "--data", data_file, "--epochs", 3, "--batch-size", 20, "--out", folder)
    return folder
