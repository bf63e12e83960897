"""Markov chains for general priors and incomplete data, eight at a time in the lanes of a vector.

`driver` runs them. Each model module gives it these steps:

- `move` updates the position, given the scatters.
- `factor` leaves the upper Cholesky factor of a covariance draw in `work[0]`, and its inverse in `work[2]`.
- `inverse_wishart_part` gives the df, and in `work[1]` the scale, of an inverse-Wishart kernel that varies
  with the covariances as the prior does while the variances are held.
- `adopt` takes the factor in `work[0]`, moved under that kernel, as the state.
"""
