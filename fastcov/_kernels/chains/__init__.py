"""Markov chains for general priors and incomplete data, eight at a time in the lanes of a vector.

`driver` runs them. Each other model module gives it two steps: `move`, which updates the position given
the scatter, and `factor`, which leaves the upper Cholesky factor of a covariance draw in `work[0]`.
"""
