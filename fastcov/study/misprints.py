"""What two misprinted formulas of the classroom version give. The library has the right forms only."""

import itertools

import numpy as np
from scipy.special import multigammaln

import fastcov as fc

from .design import CLASSROOM, HALF_T_SCALE, SAMPLE_SIZES, SWEEPS, Row, mean_and_error, stream

HALF_T_DF = 2
WIDE_SCALE = 25
_CHAINS = 64
_WARMUP = 300
# The prior is proper for nu > d - 1 = 1.
CANDIDATE_DFS = 1 + np.geomspace(1e-6, 1e4, 101)


def gibbs_chain_means(data: fc.Scatter, scale: float, shape: float, rng: np.random.Generator) -> np.ndarray:
    """Each chain's estimate of Sigma_11 when a_k is drawn from an inverse gamma of the given shape."""
    d, df = data.dim, HALF_T_DF + data.dim + data.n - 1
    inverse_a, total = np.ones((_CHAINS, d)), np.zeros(_CHAINS)
    for sweep in range(-_WARMUP, SWEEPS):
        scatter = data.matrix + 2 * HALF_T_DF * inverse_a[..., None] * np.eye(d)
        precision = np.linalg.inv(fc.InverseWishart(df, scatter).rvs(rng=rng))
        rate = HALF_T_DF * precision.diagonal(axis1=1, axis2=2) + scale**-2
        inverse_a = rng.gamma(shape, 1 / rate)
        if sweep >= 0:
            total += scatter[:, 0, 0] / (df - d - 1)
    return total / SWEEPS


def shape_rows(seed: int) -> list[Row]:
    """The Gibbs estimate of Sigma_11 on the typical data, with the printed shape (nu + n) / 2 and without."""
    rows = []
    for scale, n in itertools.product((WIDE_SCALE, HALF_T_SCALE), SAMPLE_SIZES):
        data, rng = CLASSROOM[n].typical_data(), stream(seed, "misprint", scale, n)
        right = fc.gibbs(
            data, fc.HuangWand(HALF_T_DF, scale), draws=SWEEPS, chains=_CHAINS, rng=rng, progress=False
        )
        rows.append(
            {
                "A": scale,
                "n": n,
                **mean_and_error("printed", gibbs_chain_means(data, scale, (HALF_T_DF + n) / 2, rng)),
                "right": float(right.mean()[0, 0]),
                "right_se": float(right.mcse[0, 0]),
                "unreliable": bool(right.problems),
            }
        )
    return rows


def printed_objective(df: np.ndarray, n: int) -> np.ndarray:
    """What the classroom version says to maximise. Up to a constant, it is minus the log evidence."""
    powers = df * np.log((df + n) / df) + n * np.log((df + n) / n)
    return powers + multigammaln(df / 2, 2) - multigammaln((df + n) / 2, 2)


def objective_rows() -> list[Row]:
    """The chosen nu, and the estimate as a multiple of the MLE. Neither depends on the data."""
    rows = []
    for n in SAMPLE_SIZES:
        data = CLASSROOM[n].typical_data()
        df = float(CANDIDATE_DFS[printed_objective(CANDIDATE_DFS, n).argmax()])
        printed, right = (fc.empirical_bayes(data, target="sample", df=choice) for choice in (df, None))
        mle = fc.mle(data)[0, 0]
        rows.append(
            {
                "n": n,
                "printed_nu": df,
                "printed_ratio": float(printed.mean()[0, 0] / mle),
                "right_nu": None if right.at_boundary else right.df,
                "right_ratio": float(right.mean()[0, 0] / mle),
            }
        )
    return rows
