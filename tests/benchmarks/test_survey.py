import random

import pytest
import torch

from benchmarks import fit_costs, survey
from benchmarks.catalogue import LAYERS
from complextorch_fast import nn
from complextorch_fast.ops.conv import costs

# These have no input of their own to time, or are stacks of a layer that is timed.
WRAPPERS = {nn.FoldedConv, nn.TransformerEncoder, nn.TransformerDecoder}


def test_the_catalogue_has_every_layer():
    layers = {value for value in vars(nn).values() if isinstance(value, type)}
    assert layers - WRAPPERS == {getattr(nn, name) for name in LAYERS}


def test_the_survey_times_module_functional_and_peer():
    timings = list(survey.survey(["Conv2d"], ["tiny"], 0, torch.device("cpu")))
    assert [set(each.seconds) for each in timings] == [{"module", "functional", "complextorch"}] * 4
    assert survey.report(timings, torch.device("cpu")).count("Conv2d") == 4


def test_the_functional_behind_a_layer_gives_its_output():
    layer, z = nn.Conv2d(2, 3, 2), torch.randn(1, 2, 4, 4, dtype=torch.complex64)
    assert torch.equal(survey.functional_behind(layer, [z])(), layer(z))


def test_the_fit_finds_known_rates():
    rates, draw = (5e5, 0.1, 3.0, 0.5, 0.2, 0.7, 1.5, 2e4), random.Random(0)
    layers = []
    for _, g in zip(range(60), fit_costs.random_geometries(0), strict=False):
        last = draw.random() < 0.5
        time = sum(rate * count for rate, count in zip(rates, costs.COUNTS["unfold"](g, last), strict=True))
        layers.append(fit_costs.Layer(g, last, {"unfold": time}))
    assert fit_costs.fitted("unfold", layers) == pytest.approx(rates)
