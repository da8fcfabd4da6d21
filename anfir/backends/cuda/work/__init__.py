"""The operations that a device runs, each as a few kernels."""
