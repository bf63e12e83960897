"""What is believed: the interfaces that samplers know, in `base`, and one file for each prior."""
