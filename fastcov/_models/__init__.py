"""What is believed: the interfaces in `base`, `density` and `target`, and each prior's own files."""
