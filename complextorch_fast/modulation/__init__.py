"""I/Q modulation classification: data, a small complex classifier, and its training."""

from complextorch_fast.modulation.dataset import DataError, Dataset
from complextorch_fast.modulation.generator import generate
from complextorch_fast.modulation.model import Classifier
from complextorch_fast.modulation.radioml import load_radioml
from complextorch_fast.modulation.training import Recipe, predict, train

__all__ = ["Classifier", "DataError", "Dataset", "Recipe", "generate", "load_radioml", "predict", "train"]
