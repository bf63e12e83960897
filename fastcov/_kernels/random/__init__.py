"""Random bits, the variates made from them, and Wishart draws."""
