"""Runs kernels on an OpenCL device, through pyopencl."""
