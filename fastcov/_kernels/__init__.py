"""The Numba kernels. Nothing here validates its input or imports from the rest of the package."""
