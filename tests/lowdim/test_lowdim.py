"""fastcov.lowdim against closed forms, scipy.integrate.quad and mpmath."""

import math
import pickle
import tracemalloc

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

from fastcov.lowdim import CoarseGridWarning, binomial, grid

COUNTS = [(1, 5), (0, 5), (5, 5), (3 * 10**6, 10**7), (3 * 10**11, 10**12), (0, 10**12), (10**12, 10**12)]


def beta_truth(successes, trials, a, b):
    """Mean, standard deviation and log evidence under Beta(a, b)."""
    with mpmath.workdps(50):
        first, second = mpmath.mpf(a) + successes, mpmath.mpf(b) + (trials - successes)
        total = first + second
        evidence = mpmath.binomial(trials, successes) * mpmath.beta(first, second) / mpmath.beta(a, b)
        std = mpmath.sqrt(first * second / (total + 1)) / total
        return float(first / total), float(std), float(mpmath.log(evidence))


def disguised_beta(a, b):
    """A Beta distribution that binomial does not recognise, so that it takes the grid."""
    return type("Disguised", (type(stats.beta),), {})(a=0, b=1, name="disguised")(a, b)


def assert_summaries(post, mean, std, log_evidence, tolerance):
    assert np.all(np.abs(post.mean() - mean) <= tolerance * np.asarray(std) + 2 * np.spacing(np.abs(mean)))
    assert_allclose(post.std(), std, rtol=tolerance)
    assert_allclose(post.log_evidence, log_evidence, rtol=1e-13, atol=tolerance)


def log_normal(x, mean=0.0, std=1.0):
    return -0.5 * ((x - mean) / std) ** 2 - np.log(std * math.sqrt(2 * math.pi))


def ridge(correlation):
    return lambda x, y: log_normal(x) + log_normal(y, correlation * x, math.sqrt(1 - correlation**2))


@pytest.mark.parametrize("prior", [stats.beta(1, 9), stats.beta(b=9, a=1), stats.beta(1, b=9, scale=1)])
def test_one_in_five_under_a_beta_prior(prior):
    post = binomial(1, 5, prior)
    assert post.exact
    assert_allclose([post.mle, post.mean(), post.mode()], [0.2, 2 / 15, 1 / 13], rtol=1e-15)
    assert math.exp(post.log_evidence) == pytest.approx(0.247252747, abs=5e-10)
    assert_allclose(special.betainc(2, 13, post.interval(0.9)), [0.05, 0.95], rtol=1e-12)
    assert "mean=0.133333" in repr(post)


@pytest.mark.parametrize("prior", [stats.norm(0.1, 0.1), stats.truncnorm(-1, 9, 0.1, 0.1)])
@pytest.mark.parametrize(("step", "mode"), [(None, 0.130576), (0.001, 0.131)])
def test_one_in_five_under_a_truncated_normal_prior(prior, step, mode):
    post = binomial(1, 5, prior, step=step)
    assert not post.exact
    assert post.mode() == pytest.approx(mode, abs=5e-7)
    found = [post.mean(), post.std(), math.exp(post.log_evidence)]
    assert_allclose(found, [0.149915, 0.071472, 0.310272], rtol=0, atol=2e-6 if step else 5e-7)


@pytest.mark.parametrize(("successes", "trials"), COUNTS)
@pytest.mark.parametrize(("a", "b"), [(1, 9), (0.5, 0.5), (0.01, 0.02)])
def test_sharp_posteriors_and_poles(successes, trials, a, b):
    truth = beta_truth(successes, trials, a, b)
    exact, gridded = (binomial(successes, trials, prior(a, b)) for prior in (stats.beta, disguised_beta))
    assert not gridded.exact
    assert_summaries(exact, *truth, 1e-12)
    assert_summaries(gridded, *truth, 1e-8)
    assert_allclose(gridded.interval(), exact.interval(), rtol=1e-8, atol=1e-300)
    assert gridded.mode() == pytest.approx(exact.mode(), rel=0, abs=1e-4 * exact.std())


@pytest.mark.parametrize(
    ("successes", "trials", "centre", "spread"),
    [(1, 5, 0.3, 1e-9), (900, 1000, 0.1, 0.005), (9 * 10**6, 10**7, 0.1, 1e-4), (3, 10, -2, 0.05)],
)
def test_narrow_or_conflicting_normal_prior(successes, trials, centre, spread):
    post = binomial(successes, trials, stats.norm(centre, spread))
    with mpmath.workdps(30):
        # The posterior is log-concave, so it has no mass far outside the window being checked.
        origin, unit = mpmath.mpf(post.mean()), mpmath.mpf(post.std())

        def joint(z):
            p = origin + unit * z
            likelihood = mpmath.binomial(trials, successes) * p**successes * (1 - p) ** (trials - successes)
            return likelihood * mpmath.npdf(p, centre, spread)

        cuts, peak = [max(z, -origin / unit) for z in (-30, -6, 0, 6, 30)], joint(0)
        mass, first, second = (
            mpmath.quad(lambda z, k=k: z**k * joint(z) / peak, cuts, method="gauss-legendre", maxdegree=4)
            for k in range(3)
        )
        prior_mass = mpmath.ncdf(centre / spread) - mpmath.ncdf((centre - 1) / spread)
        mean, std = origin + unit * first / mass, unit * mpmath.sqrt(second / mass - (first / mass) ** 2)
        log_evidence = mpmath.log(mass * peak * unit / prior_mass)
    assert_summaries(post, float(mean), float(std), float(log_evidence), 1e-7)


@pytest.mark.parametrize(
    ("prior", "cuts"),
    [
        (stats.beta(2, 3, loc=0.2, scale=0.5), [0.2, 0.7]),
        (stats.beta(2, 3, 0, 2), [0, 1]),
        (stats.invgamma(3, scale=0.5), [0, 1]),
        (stats.invweibull(10, scale=0.3), [0.1, 0.3, 1]),
        (stats.laplace(0.37, 0.05), [0, 0.37, 1]),
        (stats.rv_histogram(([3, 0, 1], [0.1, 0.23, 0.6, 0.9]), density=False)(), [0.1, 0.23, 0.6, 0.9]),
    ],
)
def test_shifted_kinked_and_stepped_priors(prior, cuts):
    def integral(power, upper=1.0):
        def integrand(p):
            return p**power * 21 * p**2 * (1 - p) ** 5 * prior.pdf(p) / (prior.cdf(1) - prior.cdf(0))

        ends = np.minimum(cuts, upper)
        return sum(integrate.quad(integrand, ends[i], ends[i + 1])[0] for i in range(len(cuts) - 1))

    post = binomial(2, 7, prior)
    mass, first, second = map(integral, range(3))
    assert_summaries(post, first / mass, math.sqrt(second / mass - (first / mass) ** 2), math.log(mass), 1e-8)
    assert_allclose([integral(0, end) / mass for end in post.interval(0.8)], [0.1, 0.9], rtol=1e-8)


def test_data_far_outside_the_support_of_the_prior():
    # Near p = 0.5 the posterior is exponential, with the slope of the log likelihood as its rate.
    post = binomial(9 * 10**11, 10**12, stats.uniform(0.2, 0.3))
    assert post.mode() == 0.5
    assert_allclose([0.5 - post.mean(), post.std()], 1 / 1.6e12, rtol=1e-3)


def test_curves_for_plotting():
    post = pickle.loads(pickle.dumps(binomial(1, 5, stats.norm(0.1, 0.1))))
    p = np.array([[-0.5, 0.0, 0.1], [0.4, 1.0, 1.5]])
    prior = stats.truncnorm(-1, 9, 0.1, 0.1).pdf(p)
    likelihood = np.where((p < 0) | (p > 1), 0, 5 * p * (1 - p) ** 4)
    assert_allclose(post.prior_pdf(p), prior)
    assert_allclose(post.likelihood(p), likelihood)
    assert_allclose(post.pdf(p), prior * likelihood / 0.310272, rtol=2e-6)
    assert_allclose(binomial(1, 5, stats.beta(0.5, 0.5)).pdf(p), stats.beta(1.5, 4.5).pdf(p))


def test_no_trials_leave_the_prior():
    post = binomial(0, 0, stats.beta(1, 1))
    assert_summaries(post, 0.5, 12**-0.5, 0, 1e-14)
    with pytest.raises(ValueError, match="trials > 0"):
        _ = post.mle
    with pytest.raises(ValueError, match="no single mode"):
        post.mode()


def test_prior_that_underflows_under_the_data_is_refused():
    class PdfOnly(type(stats.norm)):
        def _logpdf(self, x):
            return np.log(self._pdf(x))

    with pytest.raises(ValueError, match="underflows"):
        binomial(90_000, 100_000, PdfOnly()(0.1, 0.005))


@pytest.mark.parametrize("seed", range(8))
def test_mirroring_the_problem_mirrors_the_posterior(seed):
    rng = np.random.default_rng(seed)
    trials = int(10 ** rng.uniform(0, 9))
    successes, centre, spread = int(rng.integers(trials + 1)), rng.random(), 10 ** rng.uniform(-4, 0)
    post = binomial(successes, trials, stats.t(3, centre, spread))
    mirror = binomial(trials - successes, trials, stats.t(3, 1 - centre, spread))
    assert_summaries(post, 1 - mirror.mean(), mirror.std(), mirror.log_evidence, 1e-8)


@pytest.mark.parametrize("parameters", [1, 2, 3])
def test_sharp_normal_anywhere_in_a_wide_range(parameters):
    rng = np.random.default_rng(parameters)
    mean, std = rng.uniform(-90, 90, parameters), 10 ** rng.uniform(-4, 0, parameters)
    post = grid(lambda *x: sum(map(log_normal, x, mean, std)), *[(-100, 100)] * parameters)
    assert_summaries(post, mean, std, 0, 1e-7)
    assert_allclose((post.mode() - mean) / std, 0, atol=1e-5)
    for end, z in zip(post.interval(), special.ndtri([0.025, 0.975]), strict=True):
        assert_allclose((end - mean) / std, z, atol=1e-5)
    assert isinstance(post.mean(), float if parameters == 1 else np.ndarray)
    for points, marginal, *normal in zip(post.axes, post.marginals, mean, std, strict=True):
        assert_allclose(marginal, stats.norm.pdf(points, *normal), atol=1e-7 * marginal.max())


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("parameters", [1, 2])
def test_sharp_separated_modes(seed, parameters):
    rng = np.random.default_rng(seed)
    shares = rng.dirichlet([5, 5, 5])
    means, stds = rng.uniform(-9, 9, (3, parameters)), 10 ** rng.uniform(-4, -2.5, (3, parameters))

    def mixture(*x):
        parts = [sum(map(log_normal, x, mean, std)) for mean, std in zip(means, stds, strict=True)]
        return np.logaddexp.reduce(np.log(shares)[:, None] + parts)

    post = grid(mixture, *[(-10, 10)] * parameters)
    mean = shares @ means
    assert_summaries(post, mean, np.sqrt(shares @ (stds**2 + (means - mean) ** 2)), 0, 1e-7)
    assert_allclose(post.mode(), means[np.argmax(shares / stds.prod(axis=1))], atol=1e-6)


@pytest.mark.parametrize("correlation", [0.9, -0.999])
def test_correlated_ridge(correlation):
    assert_summaries(grid(ridge(correlation), (-30, 40), (-50, 20)), [0, 0], [1, 1], 0, 1e-7)


def with_spikes(centres, width, broad):
    """A broad normal at zero and a narrow one at each centre, each of mass 1."""

    def log_normal(point, centre, sd):
        squares = sum((x - c) ** 2 for x, c in zip(point, centre, strict=True))
        return -squares / (2 * sd**2) - len(point) / 2 * math.log(math.tau * sd**2)

    parts = [(0 * centres[0], broad), *((centre, width) for centre in centres)]
    return lambda *point: np.logaddexp.reduce([log_normal(point, *part) for part in parts])


@pytest.mark.parametrize(("seed", "broad"), [(0, 1), (1, 3), (2, 10), (3, 15)])
def test_narrow_spike_under_a_broad_component_is_found(seed, broad):
    centre = np.random.default_rng(seed).uniform(-3, 3, 2) * broad
    post = grid(with_spikes([centre], 0.03, broad), (-100, 100), (-100, 100))
    assert_allclose([*post.mean(), post.log_evidence], [*centre / 2, math.log(2)], atol=1e-4)


@pytest.mark.parametrize(("parameters", "count", "width"), [(1, 2, 1e-7), (2, 2, 1e-5), (3, 1, 1e-2)])
def test_spike_below_the_resolution_is_found_by_pointing_near_it(parameters, count, width):
    centres = np.random.default_rng(0).uniform(-9, 9, (count, parameters))
    axes, log_density = [(-100, 100)] * parameters, with_spikes(centres, width, 10)
    blind = grid(log_density, *axes)
    assert blind.log_evidence == pytest.approx(0, abs=1e-4)
    assert np.all(blind.resolution > 100 * width)
    assert f"resolution [{np.max(blind.resolution):.2g}" in repr(blind)
    assert "modes=" in repr(blind)
    post = grid(log_density, *axes, modes=(centres + 2 * width).squeeze())
    assert_allclose(post.mean(), centres.sum(0) / (count + 1), atol=1e-4)
    assert post.log_evidence == pytest.approx(math.log(count + 1), abs=1e-4)


def test_resolution_is_the_widest_gap_searched():
    batches = []
    post = grid(lambda x, y: batches.append(x) or -(x**2) - y**2, (-50, 50), np.linspace(-6, 6, 121))
    scanned = np.unique(np.concatenate([batch for batch in batches if batch.size > 5]))
    assert_allclose(post.resolution, [np.diff(scanned).max(), 0.1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"modes": [0.5, 0.5, 0.5]}, "points of 2 coordinates"),
        ({"modes": [(0.5, 1)]}, r"not inside axes\[1\]"),
        ({"modes": [(np.nan, 0.5)]}, r"not inside axes\[0\]"),
        ({"modes": [(0.5, 0.5)], "step": 0.1}, "needs the default grid"),
    ],
)
def test_bad_modes(options, message):
    with pytest.raises(ValueError, match=message):
        grid(np.add, (0, 1), (0, 1), **options)


def test_ridge_almost_along_an_axis():
    post = grid(lambda x, y: log_normal(x) + log_normal(y, 1e-4 * x, 1e-5), (-30, 40), (-50, 20))
    assert_summaries(post, [0, 0], [1, math.hypot(1e-4, 1e-5)], 0, 1e-7)


def test_curved_ridge():
    post = grid(lambda x, y: log_normal(x) + log_normal(y, x**2, 0.5), (-8, 8), (-5, 70))
    assert_summaries(post, [0, 1], [1, 1.5], 0, 1e-7)


def test_slanted_edge_of_the_support_warns():
    with pytest.warns(CoarseGridWarning, match="could not be refined"):
        post = grid(lambda p, q: np.where(p + q < 1, 0, -np.inf), (0, 1), (0, 1))
    assert_summaries(post, 1 / 3, 18**-0.5, math.log(0.5), 1e-3)


def test_ridge_too_thin_is_refused():
    with pytest.raises(ValueError, match=r"not resolved.*sampling"):
        grid(ridge(1 - 1e-9), (-8, 8), (-8, 8), max_cells=10**6)


def test_heavy_tails_count_towards_the_variance():
    mass = 2 * math.atan(1e9)
    post = grid(lambda x: -np.log1p(x**2), (-1e9, 1e9))
    assert_summaries(post, 0, math.sqrt(2e9 / mass - 1), math.log(mass), 1e-8)


def test_poles_at_the_edges():
    assert_summaries(grid(stats.arcsine.logpdf, (0, 1)), 0.5, 8**-0.5, 0, 1e-7)
    assert grid(stats.gamma(0.5).logpdf, (0, 50)).mode() == 0
    for too_strong in (lambda x: -np.log(x), lambda x: -0.95 * np.log1p(-x)):
        with pytest.raises(ValueError, match="pole too sharp"):
            grid(too_strong, (0, 1))


def test_minus_infinity_is_zero_mass():
    post = grid(lambda x: -x if x > 0.3 else -math.inf, (-5, 60))
    assert_summaries(post, 1.3, 1, -0.3, 1e-8)
    assert post.mode() == pytest.approx(0.3)


DATA = np.array([0.3, -1.2, 2.2, 0.9, 1.4])


@pytest.mark.parametrize(
    "log_density",
    [
        lambda mu: log_normal(DATA, mu).sum(),
        lambda mu: log_normal(DATA[:, None], mu).sum(axis=0),
        lambda mu: log_normal(DATA, mu[:, None]).sum(axis=1),
        lambda mu: math.fsum(log_normal(x, float(mu)) for x in DATA),
        lambda mu: log_normal(DATA[0], mu) + log_normal(DATA[1:, None], mu).sum(),
    ],
)
def test_natural_ways_to_write_a_likelihood(log_density):
    log_evidence = log_normal(DATA, DATA.mean()).sum() + math.log(2 * math.pi / 5) / 2
    assert_summaries(grid(log_density, (-10, 10)), DATA.mean(), 5**-0.5, log_evidence, 1e-10)


def test_fixed_points_are_used_as_given():
    points = np.linspace(0, 6, 400) ** 2
    post = grid(lambda x, y: 2 * np.log(x) - x + log_normal(y), points, (-9, 9))
    assert_allclose(post.axes[0], points, rtol=0)
    assert post.mode()[0] == points[np.argmax(points**2 * np.exp(-points))]
    assert_summaries(post, [3, 0], [3**0.5, 1], math.log(2), 1e-4)
    assert_allclose(np.array(post.interval())[:, 0], stats.gamma(3).interval(0.95), rtol=1e-3)


def test_step_includes_both_ends():
    post = grid(lambda x, y: 0 * x, (0, 1), (0, 0.3), step=[0.3, 0.1])
    assert_allclose(post.axes[0], [0, 0.3, 0.6, 0.9, 1])
    assert_allclose(post.axes[1], [0, 0.1, 0.2, 0.3])
    assert post.log_evidence == pytest.approx(math.log(0.3))


@pytest.mark.parametrize(
    "call",
    [
        lambda: binomial(3 * 10**6, 10**7, stats.norm(0.1, 0.1), step=0.001),
        lambda: binomial(0, 300, stats.uniform(), step=0.001),
        lambda: grid(lambda x: log_normal(x, 0.05, 0.01), (-1, 1), step=0.1),
        lambda: grid(ridge(0.9999), (-6, 6), (-6, 6), step=0.1),
        lambda: grid(lambda x: np.logaddexp(log_normal(x), log_normal(x, 20.04, 4e-3)), (-9, 30), step=0.1),
        lambda: grid(
            lambda x, y: np.logaddexp(log_normal(x), log_normal(x, 20.04, 4e-3)) + log_normal(y),
            np.arange(-9, 30, 0.1),
            (-9, 9),
        ),
    ],
)
def test_coarse_fixed_grid_warns(call):
    with pytest.warns(CoarseGridWarning, match="too coarse") as caught:
        call()
    assert caught[0].filename == __file__


def test_memory_is_bounded():
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=r"1\.00e\+20 cells.*sampling"):
            grid(pytest.fail, *[np.linspace(0, 1, 100)] * 10)
        with pytest.raises(ValueError, match=r"1,000,000,000,\d+ cells"):
            grid(pytest.fail, (0, 1), step=1e-12)
        assert tracemalloc.get_traced_memory()[1] < 10**6
        grid(lambda *x: sum(map(log_normal, x)), *[np.linspace(-6, 6, 100)] * 3)
        assert tracemalloc.get_traced_memory()[1] < 14 * 100**3
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: binomial(6, 5, stats.uniform()), ValueError, "successes must not exceed"),
        (lambda: binomial(-1, 5, stats.uniform()), ValueError, "successes must be a whole"),
        (lambda: binomial(1, 5.5, stats.uniform()), ValueError, "trials must be a whole"),
        (lambda: binomial("1", 5, stats.uniform()), TypeError, "successes must be a number"),
        (lambda: binomial(1, 5, stats.beta), TypeError, "prior must be a frozen"),
        (lambda: binomial(1, 5, stats.poisson(1)), TypeError, "continuous"),
        (lambda: binomial(1, 5, stats.beta(-1, 1)), ValueError, "prior has invalid"),
        (lambda: binomial(1, 5, stats.beta([1, 2], 1)), ValueError, "prior must be a single"),
        (lambda: binomial(1, 5, stats.uniform(2, 1)), ValueError, "prior has no mass"),
        (lambda: binomial(1, 5, stats.uniform(), step=0), ValueError, "step must be positive"),
        (lambda: binomial(0, 5, stats.arcsine(), step=0.01), ValueError, "pole.*default grid"),
        (lambda: binomial(1, 5, stats.beta(1, 1)).interval(95), ValueError, "level"),
        (lambda: grid(3, (0, 1)), TypeError, "log_density must be callable"),
        (lambda: grid(log_normal), TypeError, "axes is empty"),
        (lambda: grid(log_normal, (1, 0)), ValueError, r"axes\[0\] must have low < high"),
        (lambda: grid(log_normal, (0, np.inf)), ValueError, r"axes\[0\] must be finite"),
        (lambda: grid(log_normal, (0, 1, 100)), ValueError, r"axes\[0\] is a tuple"),
        (lambda: grid(log_normal, [0, 1]), ValueError, "3 or more points"),
        (lambda: grid(log_normal, "abc"), TypeError, "real numbers"),
        (lambda: grid(log_normal, (0, 1), [0, 2, 1]), ValueError, r"axes\[1\].*increasing"),
        (lambda: grid(log_normal, [0, 1, 2], step=0.1), ValueError, "step applies only"),
        (lambda: grid(log_normal, (0, 1), step=[0.1, 0.1]), ValueError, "step must be one number"),
        (lambda: grid(np.log, (-1, 1)), ValueError, r"returned NaN at \(-0.99"),
        (lambda: grid(math.log, (-1, 1)), ValueError, r"raised ValueError at \(-0.99"),
        (lambda: grid(lambda x: None, (0, 1)), TypeError, "must return real numbers"),
        (lambda: grid(lambda x: log_normal(DATA, x), (0, 1)), ValueError, "one value for each point"),
        (lambda: grid(lambda x: x - np.inf, (0, 1)), ValueError, "-inf at all"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
