"""How to explore a posterior. These know the interfaces of `_models`, and no prior by name."""
