import pickle
import sys

import pytest
import torch

from complextorch_fast.__main__ import main
from complextorch_fast.modulation import Classifier, Recipe, command, generate, predict, train


def write_radioml(path, data):
    pairs = torch.view_as_real(data.frames).transpose(1, 2)
    cells = {(name, 10): pairs[data.labels == label].numpy() for label, name in enumerate(data.classes)}
    path.write_bytes(pickle.dumps(cells))
    return str(path)


def test_the_classifier_learns_frames_that_it_has_not_seen():
    seen, unseen = generate(80, snrs=[18]).halves(seed=0)
    model = Classifier(len(seen.classes))
    recipe = Recipe(epochs=8, batch_size=32)
    assert len(list(train(model, seen, recipe))) == recipe.steps(seen)
    # Chance is 9%.
    assert (predict(model, unseen.frames) == unseen.labels).float().mean() > 0.45


def test_the_command_labels_generated_frames_as_synthetic(monkeypatch, capsys):
    pytest.importorskip("tqdm")
    monkeypatch.setattr(command, "generate", lambda seed: generate(2, snrs=[-2, 2], seed=seed))
    main(["train", "--epochs", "2"])
    printed = capsys.readouterr()
    assert "22 unseen synthetic frames" in printed.out
    assert "SNR >= 0 dB" in printed.out
    assert "2/2" in printed.err


def test_the_command_trains_on_a_file(tmp_path, capsys):
    pytest.importorskip("tqdm")
    main(["train", "--epochs", "1", "--data", write_radioml(tmp_path / "mine.pkl", generate(2, snrs=[10]))])
    assert "11 unseen frames of mine.pkl" in capsys.readouterr().out


def test_the_command_names_a_bad_file(tmp_path):
    pytest.importorskip("tqdm")
    with pytest.raises(SystemExit, match=r"error: cannot load .*absent\.pkl"):
        main(["train", "--data", str(tmp_path / "absent.pkl")])
    few = write_radioml(tmp_path / "few.pkl", generate(1, snrs=[10]).subset(torch.arange(3)))
    with pytest.raises(SystemExit, match="need 4 frames"):
        main(["train", "--data", few])


def test_a_missing_progress_bar_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "tqdm", None)
    with pytest.raises(SystemExit, match="pip install tqdm"):
        main(["train"])
