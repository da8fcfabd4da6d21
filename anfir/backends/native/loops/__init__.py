"""Fused segments and matrix products: `loop_nest`, `planning`, `kernels`, then the launch."""
