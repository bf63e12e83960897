"""Student's t rows, as Gaussian ones with a hidden weight each.

A row is N(mean, Sigma / u) with u = chi2(df) / rate(df), and `tails.rate` makes Sigma its covariance. Given
the weights, a step sees an ordinary scatter. `sweep` renews that: `rows` measures and weighs the rows, and
`tails` moves the df and the size of Sigma with the weights integrated out.
"""
