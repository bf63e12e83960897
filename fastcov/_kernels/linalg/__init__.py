"""Triangular algebra, and the moments, inverses and densities built on it."""
