"""Products and whitening on ``(real, imag)`` pairs of real tensors, for libraries that keep the parts apart.

Each function takes the arguments of its namesake in ``functional``, with a pair for each complex tensor.
"""

from complextorch_fast.ops.pairs import *  # noqa: F403
