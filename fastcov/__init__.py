"""Fast Bayesian estimation of a Gaussian covariance matrix."""

__version__ = "0.1.0"
