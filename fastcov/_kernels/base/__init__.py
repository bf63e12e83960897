"""Compilation and its cache, the vector type, memory, and blocks on threads."""
