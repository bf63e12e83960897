"""The default prior."""

from .. import _checks as checks


class FactorShrinkage:
    """Shrinkage toward a factor model, where the data choose both the model and the strength.

    ``Sigma ~ InverseWishart(df, df T)``, and ``T`` is a diagonal matrix plus a few factors. The `df`, the
    diagonal and the loadings are integrated over, so their uncertainty reaches the intervals.
    It does not depend on units, and works with fewer rows than columns.

    Parameters
    ----------
    factors : int
        The most factors that the target may use, and never more than d - 1. Unneeded ones shrink away.
    """

    def __init__(self, factors: int = 8) -> None:
        self.factors = checks.count(factors, "factors", 0)

    def __repr__(self) -> str:
        return f"FactorShrinkage(factors={self.factors})"
