"""The rule for each class that can be swapped, by its path. No library is imported."""

import functools
from importlib import metadata

from complextorch_fast.interop.libraries import complexpytorch, complextorch, pytorch, torchcvnn

RULES = {**pytorch.RULES, **complextorch.RULES, **torchcvnn.RULES, **complexpytorch.RULES}
OTHER_FUNCTIONS = {
    **complextorch.OTHER_FUNCTIONS,
    **torchcvnn.OTHER_FUNCTIONS,
    **complexpytorch.OTHER_FUNCTIONS,
}
"""Why we leave the classes that look like ours."""

RELEASES = {"complextorch": "2.1", "torchcvnn": "0.10", "complexPyTorch": "0.4"}
"""In other releases, the same names stand for other functions and attributes."""


@functools.cache
def unchecked_release(library: str) -> str | None:
    if library not in RELEASES:
        return None
    try:
        found = metadata.version(library)
    except metadata.PackageNotFoundError:
        found = "of unknown version"
    if f"{found}.".startswith(f"{RELEASES[library]}."):
        return None
    return f"it is from {library} {found}, and we know the layers of {RELEASES[library]}"
