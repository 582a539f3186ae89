"""The function behind each layer."""

from complextorch_fast.ops.activation import *  # noqa: F403
from complextorch_fast.ops.attention import *  # noqa: F403
from complextorch_fast.ops.conv import *  # noqa: F403
from complextorch_fast.ops.dropout import *  # noqa: F403
from complextorch_fast.ops.loss import *  # noqa: F403
from complextorch_fast.ops.manifold import *  # noqa: F403
from complextorch_fast.ops.matmul import *  # noqa: F403
from complextorch_fast.ops.norm import *  # noqa: F403
from complextorch_fast.ops.pool import *  # noqa: F403
from complextorch_fast.ops.resample import *  # noqa: F403
from complextorch_fast.ops.softmax import *  # noqa: F403
