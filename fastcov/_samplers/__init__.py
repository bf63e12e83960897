"""How to explore a posterior. These know the interfaces of `_models.base`, and no prior by name."""
