"""Each module here lists one op's ``CASES`` beside its oracle, a textbook formula in plain torch."""

import importlib
import pkgutil

CASES = [
    case
    for module in pkgutil.iter_modules(__path__)
    for case in importlib.import_module(f"{__name__}.{module.name}").CASES
]
