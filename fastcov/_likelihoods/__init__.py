"""What the data say: the scatter and count that a sampler sees, and how missing cells refresh them."""
