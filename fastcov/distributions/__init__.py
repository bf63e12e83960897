"""The Wishart and inverse-Wishart distributions."""

from .inverse_wishart import InverseWishart
from .wishart import Wishart

__all__ = ["InverseWishart", "Wishart"]
