"""I/Q modulation classification: models, data, training and evaluation."""

from complextorch_fast.modulation.checkpoint import Checkpoint, load_checkpoint
from complextorch_fast.modulation.dataset import Dataset
from complextorch_fast.modulation.errors import DataError
from complextorch_fast.modulation.evaluation import predict
from complextorch_fast.modulation.generator import generate
from complextorch_fast.modulation.models import MODELS, count_parameters, create_model, recipe_for
from complextorch_fast.modulation.radioml import load_radioml
from complextorch_fast.modulation.recipes import Recipe
from complextorch_fast.modulation.training import Trainer

__all__ = [
    "MODELS",
    "Checkpoint",
    "DataError",
    "Dataset",
    "Recipe",
    "Trainer",
    "count_parameters",
    "create_model",
    "generate",
    "load_checkpoint",
    "load_radioml",
    "predict",
    "recipe_for",
]
