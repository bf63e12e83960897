"""Inputs and statistical assertions that many tests share."""

import os
import subprocess
import sys
import textwrap

import numba
import numpy as np
from scipy import special, stats

import fastcov as fc

P = np.array([[4.0, 1.5], [1.5, 2.0]])
X0 = np.array([[1.0, 0.3], [0.3, 2.0]])
QUANTITIES = ["covariance", "precision", "correlation", "partial_correlation", "sd"]

# The chance that one correct check fails. Seeds are fixed, but the bits differ between processors.
ALPHA = 1e-6
Z = 5.0


def random_scale(d, seed=0):
    """Positive definite and far from diagonal, so that a transposed factor shows."""
    rng = np.random.default_rng([seed, d])
    root = (rng.normal(size=(d, d + 3)) + 0.7 * rng.normal(size=d + 3)) * rng.uniform(0.5, 2, (d, 1))
    return root @ root.T / (d + 3)


def random_rows(n, d, seed=0):
    return np.random.default_rng([seed, n]).multivariate_normal(np.arange(d) + 3.0, random_scale(d, seed), n)


def assert_distributed(sample, distribution):
    assert stats.kstest(np.ravel(sample), distribution.cdf).pvalue > ALPHA


def assert_within_error(estimate, truth, error, slack=1e-9):
    excess = np.abs(np.subtract(estimate, truth)) - Z * np.asarray(error) - slack * np.abs(truth)
    assert np.all(excess <= 0), f"{estimate} is not within {Z} x {error} of {truth}"


def assert_mean(sample, truth):
    """Of independent draws on the first axis."""
    assert_within_error(sample.mean(0), truth, sample.std(0) / np.sqrt(len(sample)))


def _assert_bartlett(factors, dfs):
    """Independent chi variates on the diagonal, and standard normals below it."""
    pivots = stats.chi2.cdf(factors.diagonal(0, 1, 2) ** 2, dfs)
    for pooled in pivots, pivots[:, 0], pivots[:, -1]:
        assert_distributed(pooled, stats.uniform())
    assert_within_error(pivots.mean(0), 0.5, (12 * len(factors)) ** -0.5)
    if len(dfs) > 1:
        below = factors[:, *np.tril_indices(len(dfs), -1)]
        assert_distributed(below.ravel()[:: 1 + below.size // 400_000], stats.norm())
        assert_distributed((below**2).sum(1), stats.chi2(below.shape[1]))


def _pivots(draws, scale):
    """The Cholesky factors of the whitened draws, and their relative size in one direction."""
    whitener, direction = np.linalg.inv(np.linalg.cholesky(scale)), np.cos(np.arange(len(scale)))
    sizes = direction @ draws @ direction / (direction @ scale @ direction)
    return np.linalg.cholesky(whitener @ draws @ whitener.T), sizes


def assert_wishart(draws, df, scale):
    factors, sizes = _pivots(draws, scale)
    _assert_bartlett(factors, df - np.arange(len(scale)))
    assert_distributed(sizes, stats.chi2(df))


def assert_inverse_wishart(draws, df, scale):
    factors, sizes = _pivots(draws, scale)
    _assert_bartlett(np.linalg.inv(factors), df - np.arange(len(scale))[::-1])
    assert_distributed(1 / sizes, stats.chi2(df - len(scale) + 1))


def derived(draws, of):
    """A quantity of each draw, computed without the library."""
    matrices = np.linalg.inv(draws) if of in ("precision", "partial_correlation") else draws
    sds = np.sqrt(matrices.diagonal(0, -2, -1))
    correlations = matrices / sds[..., :, None] / sds[..., None, :]
    partial = 2 * np.eye(draws.shape[-1]) - correlations
    return {"sd": sds, "correlation": correlations, "partial_correlation": partial}.get(of, matrices)


def _links(d, most_parents, size, rng):
    """Directed links at random, until they are acyclic and no column has too many parents."""
    counts, (children, parents) = np.arange(d * (d - 1) + 1), (~np.eye(d, dtype=bool)).nonzero()
    odds = special.comb(len(parents), counts) * special.poch(0.5 + 0.3 * d, counts) / (1.25 * d * d) ** counts
    chosen = rng.choice(counts, (4 * size + 100, 1), p=odds / odds.sum())
    graphs = np.zeros((len(chosen), d, d))
    graphs[:, children, parents] = rng.permuted(np.tile(counts[:-1], (len(chosen), 1)), axis=1) < chosen
    is_allowed = ~np.linalg.matrix_power(graphs, d).any((1, 2)) & (graphs.sum(2).max(1) <= most_parents)
    return graphs[is_allowed][:size] * rng.normal(0, 0.5, (size, d, d))


class DefaultPrior:
    """Draws of its parts, as docs/default-prior.md defines them for n rows, in units of the sample sds."""

    def __init__(self, d, n, size, rng, factors=8):
        share, rank = rng.uniform(0, 0.9, size), min(factors, d // 2)
        self.df = d + 1 + 0.4 * d * d * share / (1 - share)
        spreads = rng.lognormal(-0.8 - np.arange(rank) / 4, 1.3, (size, 1, rank)) / np.sqrt(d)
        common = rng.lognormal(-0.3 + 2.2 / n, 1.3, (size, 1, 1)) / np.sqrt(d) * (np.arange(rank) == 0)
        loadings = spreads * rng.normal(size=(size, d, rank)) + common * rng.choice([-1, 1], (size, d, 1))
        self.factor_part = np.eye(d) + loadings @ loadings.mT
        self.weights = _links(d, min(10, d - 1 if n >= d else max(0, n - 2)), size, rng)
        self._multiple, self._ceiling = self.df - max(0, d - n), (2 + 14 / n**1.5) ** 2
        self._wall = n / 2 * 1e-4 * (n < d)  # unless a pair of columns correlates above 0.995
        grid = np.linspace(-30, 12, 20_000)
        totals = np.exp(self.log_density(grid)).cumsum()
        self.log_variances = np.interp(rng.random((size, d)), totals / totals[-1], grid)

    def log_density(self, log_variances):
        variances = np.exp(log_variances)
        return -self._wall / variances - np.log1p(0.03 / variances) - 5 * np.log1p(variances / self._ceiling)

    def scales(self, log_variances):
        root = (
            np.linalg.inv(np.eye(self.weights.shape[-1]) - self.weights) * np.exp(log_variances / 2)[:, None]
        )
        scales = self._multiple[:, None, None] * root @ self.factor_part @ root.mT
        return (scales + scales.mT) / 2

    def covariances(self, rng):
        return fc.InverseWishart(self.df, self.scales(self.log_variances)).rvs(rng=rng)


def run_python(*arguments, timeout=240, **environment):
    """Run a program in a new interpreter, and return what it printed."""
    command = [sys.executable, *map(str, arguments)]
    result = subprocess.run(
        command, capture_output=True, text=True, timeout=timeout, env=os.environ | environment
    )
    assert result.returncode == 0, result.stderr[-3000:]
    return result.stdout


def run_code(code, **options):
    return run_python("-c", textwrap.dedent(code), **options)


@numba.njit
def compiled_lkj(x):
    """LKJ(2) with LogNormal(0, 1) sds, as a user would write it. The constant is for d = 2."""
    log_sds = np.log(np.diag(x)) / 2
    of_correlations = np.linalg.slogdet(x)[1] - 2 * log_sds.sum() + np.log(3 / 4)
    return of_correlations + (-(log_sds**2) / 2 - (len(x) + 1) * log_sds - np.log(8 * np.pi) / 2).sum()


def new_chains(data, prior, seed, chains=8, assume_centered=False):
    # Imported late, since the benchmarks use this module with other revisions of the package.
    from fastcov._likelihoods.gaussian import summarise
    from fastcov._methods.common import as_prior
    from fastcov._samplers.chains import ChainRun

    prior = as_prior(prior)
    likelihood = prior.likelihood(summarise(data, assume_centered))
    return ChainRun(likelihood, prior, chains, np.random.default_rng(seed), None)


def run_chains(data, prior, seed, draws=250, thin=1, assume_centered=False):
    """The chains that `fit` falls back on, whether or not it would need them here."""
    chains = new_chains(data, prior, seed, assume_centered=assume_centered)
    return fc.ChainPosterior(chains.likelihood.observed, "", chains.restart(draws, 150, thin))
