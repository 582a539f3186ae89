from complextorch_fast.ops.manifold.functional import wfm_conv1d, wfm_conv2d, wfm_distance, wfm_relu

__all__ = ["wfm_conv1d", "wfm_conv2d", "wfm_distance", "wfm_relu"]
