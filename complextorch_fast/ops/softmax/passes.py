"""The six passes that both paths implement."""

import enum


class Pass(enum.IntEnum):
    """Numbered as ``SoftmaxPass`` in csrc/softmax/api.h, which lists the operands of each."""

    SPLIT = 0
    PHASE = 1
    MAGNITUDE = 2
    SPLIT_BACKWARD = 3
    PHASE_BACKWARD = 4
    MAGNITUDE_BACKWARD = 5
