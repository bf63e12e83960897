"""The methods, one to a module."""
