"""Each module here lists one op family's ``CASES``, with the most typical case of each group first."""

import importlib
import pkgutil

from benchmarks.case import Case

CASES: list[Case] = [
    case
    for module in pkgutil.iter_modules(__path__)
    for case in importlib.import_module(f"{__name__}.{module.name}").CASES
]
