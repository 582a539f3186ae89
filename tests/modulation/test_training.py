import copy
import dataclasses
import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from complextorch_fast.modulation import (
    DataError,
    Dataset,
    Recipe,
    Trainer,
    create_model,
    generate,
    predict,
    recipe_for,
    training,
)
from complextorch_fast.modulation.errors import UserError
from complextorch_fast.modulation.models.kits import ComplexKit, IQKit, Kit
from complextorch_fast.modulation.ranks import Ranks
from tests.modulation.helpers import small
from tests.modulation.test_models import FAMILIES, narrow  # noqa: F401


def finished(model, data, recipe, **options):
    trainer = Trainer(model, data, data.split(0), recipe, **options)
    list(trainer.stretches())
    return trainer


@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(-1, 1)), min_size=6, max_size=200),
    st.integers(0, 2**62),
)
def test_a_split_is_disjoint_complete_and_stratified(cells, seed):
    labels, snr = torch.tensor(cells).T
    data = Dataset(torch.zeros(len(cells), 1), labels, snr, tuple("abcd"))
    split = data.split(seed)
    assert sorted(torch.cat(split).tolist()) == list(range(len(data)))
    assert len(split.validation) == math.ceil((len(data) - len(split.test)) / 10)
    cell = 3 * labels + snr + 1
    assert (2 * cell[split.test].bincount(minlength=12) - cell.bincount(minlength=12)).abs().max() <= 1


def test_the_seed_sets_the_split():
    data = small()
    assert torch.equal(data.split(1).test, data.split(1).test)
    assert not torch.equal(data.split(1).test, data.split(2).test)


def test_compact_learns_frames_that_it_has_not_seen():
    data, model = generate(80, snrs=[18]), create_model("compact")
    finished(model, data, dataclasses.replace(recipe_for("compact"), epochs=12, batch_size=48))
    test = data.split(0).test
    # Chance is 9%.
    assert (predict(model, data.frames, test).argmax(1) == data.labels[test]).float().mean() > 0.45


@pytest.mark.usefixtures("narrow")
@pytest.mark.parametrize(
    ("family", "kit"),
    [*((family, ComplexKit()) for family in FAMILIES), ("resnet", Kit()), ("densenet", IQKit())],
)
def test_each_deep_family_learns(family, kit):
    tones = torch.exp(
        1j * (6.3 * torch.rand(72, 1) + (labels := torch.arange(72) % 3)[:, None] * torch.arange(16))
    )
    data = Dataset(tones, labels, 0 * labels, tuple("abc"))
    recipe = dataclasses.replace(recipe_for("resnet18"), epochs=10, patience=10)
    assert finished(FAMILIES[family](kit), data, recipe).history[-1]["training_loss"] < 0.7 * math.log(3)


def test_neither_test_nor_validation_frames_reach_the_weights():
    data, model, recipe = small(), create_model("compact"), Recipe("adamw", 1e-2, epochs=1)
    split, changed = data.split(0), dataclasses.replace(data, frames=data.frames.clone())
    changed.frames[split.test] = torch.nan
    changed.frames[split.validation] *= 1j
    first, second = (finished(copy.deepcopy(model), each, recipe) for each in (data, changed))
    torch.testing.assert_close(first.best_weights, second.best_weights, rtol=0, atol=0)
    assert first.history[0]["validation_loss"] != second.history[0]["validation_loss"]


@pytest.mark.parametrize(("anneals", "stop"), [(False, 4), (True, 23)])
def test_it_stops_early_and_keeps_the_best_epoch(monkeypatch, anneals, stop):
    losses, weights = iter([3, 1, *[2] * 22]), []

    def judge(model, frames, rows, labels, ranks):
        weights.append(copy.deepcopy(model.state_dict()))
        return labels, next(losses)

    monkeypatch.setattr(training, "judge", judge)
    recipe = Recipe("sgd", 0.1, epochs=24, patience=2, anneals=anneals)
    trainer = finished(create_model("compact_iq"), small(1), recipe)
    assert (len(trainer.history), trainer.best_epoch) == (stop, 2)
    torch.testing.assert_close(trainer.best_weights, weights[1], rtol=0, atol=0)


@pytest.mark.usefixtures("narrow")
def test_resuming_within_an_epoch_repeats_dropout_and_momentum(monkeypatch):
    monkeypatch.setattr(training, "LONGEST_STRETCH", 2)
    data = small(2, samples=8)
    data, recipe = (
        dataclasses.replace(data, labels=data.labels % 3),
        Recipe("sgd", 0.1, batch_size=7, epochs=1),
    )
    whole = Trainer(FAMILIES["dense_resnet"](ComplexKit()), data, data.split(0), recipe)
    saved = [copy.deepcopy((whole.progress(), whole.best_weights)) for _ in whole.stretches()]
    resumed = Trainer(FAMILIES["dense_resnet"](ComplexKit()), data, data.split(0), recipe)
    resumed.resume(*saved[0])
    assert resumed.step == 2 < resumed.steps
    list(resumed.stretches())
    assert resumed.history == whole.history
    torch.testing.assert_close(resumed.best_weights, whole.best_weights, rtol=0, atol=0)


@pytest.mark.usefixtures("narrow")
@pytest.mark.parametrize("name", ["compact", "krzyston2020", "resnet"])
def test_amp_is_near_full_precision_but_not_the_same(name):
    data = small(2, samples=8)
    data = dataclasses.replace(data, labels=data.labels % 3)
    model = FAMILIES[name](ComplexKit()) if name in FAMILIES else create_model(name, 3, 8)
    full, half = (
        finished(copy.deepcopy(model), data, Recipe("sgd", 0.01, epochs=1), amp=amp).history[0]
        for amp in (False, True)
    )
    assert half != full
    for loss in ("training_loss", "validation_loss"):
        assert half[loss] == pytest.approx(full[loss], rel=0.03)


def test_divergence_and_too_few_frames_are_named():
    with pytest.raises(UserError, match="diverged"):
        finished(create_model("compact_iq"), small(1), Recipe("sgd", 1e30, epochs=5))
    with pytest.raises(DataError, match="9 frames is too small for 5 processes"):
        finished(create_model("compact_iq"), small(1), Recipe("sgd", 1), ranks=Ranks(0, 5))
    with pytest.raises(DataError, match="needs 6 frames"):
        Dataset(torch.zeros(5, 1), torch.zeros(5), torch.zeros(5), ("a",)).split(0)


def test_faint_frames_are_drawn_less_often():
    snr = torch.tensor([-20, 0]).repeat(500)
    counts = (
        Recipe("sgd", 1, faint_weight=0.25)
        .order(snr, torch.Generator().manual_seed(0))
        .bincount(minlength=1000)
    )
    assert counts.sum() == 1000
    assert counts[0::2].sum() == pytest.approx(200, abs=30)
    assert set(counts[1::2].tolist()) == {1, 2}


def test_augmentation_takes_a_stretch_and_turns_it_as_a_whole():
    ramps = torch.arange(1.0, 201).repeat(500, 1).to(torch.complex64)
    frames = Recipe("sgd", 1, crop=0.25, rotates=True).augmented(ramps)
    starts, phases = frames[:, :1].abs().round(), frames[:, :1].sgn()
    torch.testing.assert_close(frames, (starts + torch.arange(50)) * phases)
    assert (starts.min(), starts.max()) == (1, 151)
    assert phases.mean().abs() < 0.15


def test_compact_finishes_on_longer_stretches():
    data, model, lengths = small(1, samples=128), create_model("compact_iq"), []
    model.register_forward_pre_hook(lambda _, inputs: lengths.append(inputs[0].shape[1]))
    finished(model, data, recipe_for("compact").adapted(1, epochs=8))
    assert (lengths[0::2], lengths[1::2]) == ([32] * 7 + [96], [128] * 8)


def test_the_default_epochs_of_compact_shrink_with_the_data():
    recipe = recipe_for("compact")
    epochs = [recipe.adapted(samples).epochs for samples in (1, recipe.budget / 7, 10**12)]
    assert epochs == [recipe.epochs, 7, 1]
