"""Fast complex-valued neural network layers for PyTorch."""

from complextorch_fast import nn
from complextorch_fast.interop import accelerate, acceleration_report, complex_parameters, real_parameters
from complextorch_fast.runtime.layout import channels_last
from complextorch_fast.runtime.paths import PathError, explain, force

__version__ = "0.1.0"
__all__ = [
    "PathError",
    "accelerate",
    "acceleration_report",
    "channels_last",
    "complex_parameters",
    "explain",
    "force",
    "nn",
    "real_parameters",
]
