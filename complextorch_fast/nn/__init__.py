"""Complex-valued layers, with the names and arguments of complextorch and of ``torch.nn``."""

from complextorch_fast.nn import checkpoints as checkpoints
from complextorch_fast.nn import functional as functional
from complextorch_fast.nn import init as init
from complextorch_fast.nn import pairs as pairs
from complextorch_fast.nn.activation import *  # noqa: F403
from complextorch_fast.nn.aliases import *  # noqa: F403
from complextorch_fast.nn.attention import *  # noqa: F403
from complextorch_fast.nn.channel_attention import *  # noqa: F403
from complextorch_fast.nn.conv import *  # noqa: F403
from complextorch_fast.nn.dropout import *  # noqa: F403
from complextorch_fast.nn.linear import *  # noqa: F403
from complextorch_fast.nn.loss import *  # noqa: F403
from complextorch_fast.nn.manifold import *  # noqa: F403
from complextorch_fast.nn.masking import *  # noqa: F403
from complextorch_fast.nn.normalization import *  # noqa: F403
from complextorch_fast.nn.pooling import *  # noqa: F403
from complextorch_fast.nn.softmax import *  # noqa: F403
from complextorch_fast.nn.transformer import *  # noqa: F403
from complextorch_fast.nn.upsampling import *  # noqa: F403
