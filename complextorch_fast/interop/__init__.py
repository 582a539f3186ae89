"""Working with models from other libraries, and with tools that take only real parameters."""

from complextorch_fast.interop.acceleration import accelerate, acceleration_report
from complextorch_fast.interop.parameters import complex_parameters, real_parameters

__all__ = ["accelerate", "acceleration_report", "complex_parameters", "real_parameters"]
