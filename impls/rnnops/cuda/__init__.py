"""The fused CUDA kernels, driven through CuPy."""
