"""Numba twins of the CUDA kernels: module ``name`` holds the twin of ``kernels/name.cu``, with the same arguments.

A twin does all ``count`` work items on the calling thread, without the GIL. Arrays arrive flat.
"""
