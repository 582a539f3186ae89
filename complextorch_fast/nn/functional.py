"""The function behind each layer."""

from complextorch_fast.ops.conv import *  # noqa: F403
from complextorch_fast.ops.crelu import *  # noqa: F403
from complextorch_fast.ops.matmul import *  # noqa: F403
from complextorch_fast.ops.norm import *  # noqa: F403
from complextorch_fast.ops.pool import *  # noqa: F403
from complextorch_fast.ops.softmax import *  # noqa: F403
