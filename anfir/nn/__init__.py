"""Layers of neural networks, as `torch.nn.functional` has them, with `axis=` for `dim=`.

Each is plain NumPy, so it works compiled or not.
"""

from anfir.nn.activations import gelu, log_softmax, relu, sigmoid, silu, softmax
from anfir.nn.layers import embedding, layer_norm, rms_norm, scaled_dot_product_attention
from anfir.nn.resizing import interpolate
from anfir.nn.windows import avg_pool2d, conv1d, conv2d, max_pool2d

__all__ = [
    "avg_pool2d",
    "conv1d",
    "conv2d",
    "embedding",
    "gelu",
    "interpolate",
    "layer_norm",
    "log_softmax",
    "max_pool2d",
    "relu",
    "rms_norm",
    "scaled_dot_product_attention",
    "sigmoid",
    "silu",
    "softmax",
]
