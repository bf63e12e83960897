"""What is timed. Each case runs fastcov's public API beside its peers, on the same input."""

from results import NUMBA, PRANGE, README_ROWS

from . import closed_forms, distributions, embedded, integration, samplers, summaries
from .base import cases

NUMPY, SCIPY, BOTH, ALONE = ("numpy",), ("scipy",), ("numpy", "scipy"), ()
BY_HAND = NUMBA, PRANGE

# fmt: off
CASES = [
    *cases(
        "one draw", distributions.inverse_draws, BOTH, (2, 1, 4), (11, 1, 4), (63, 1), (101, 1), rival="scipy"
    ),
    *cases(
        "draws", distributions.inverse_draws, (*BOTH, "numpyro"),
        (2, 1003), (2, 2_000_003, 20), (3, 900_001, 15), (4, 500_009, 15), (5, 300_007, 15), (7, 170_003),
        (9, 100_003, 10), (11, 70_001, 10), (13, 50_021), (17, 30_011), (31, 9001, 8), (63, 2003), (67, 1801),
        (101, 801, 5), (251, 131), (503, 33, 3),
    ),
    *cases("Wishart draws", distributions.wishart_draws, BOTH, (2, 2_000_003, 20), (11, 70_001, 10)),
    *cases("iter_rvs", distributions.streamed_draws, NUMPY, (2, 100_000_007)),
    *cases("batch of draws", distributions.batch_draws, NUMPY, (3, 50_021)),
    *cases(
        "logpdf", distributions.densities, BOTH,
        (2, 1), (2, 500_003, 20), (3, 300_007, 20), (5, 100_003, 20), (11, 20_011), (31, 2003), (251, 7),
    ),
    *cases("mean, mode, var and entropy", distributions.moments, SCIPY, (3, 1), (101, 1)),
    *cases(
        "weighted Monte Carlo", samplers.weighted, NUMPY,
        (2, 10_007), (2, 1_000_003), (2, 100_000_007, 25), (3, 10_000_019), (5, 5_000_011, 15),
        (7, 3_000_017, 15), (10, 1_000_003, 15), (13, 500_009), (31, 50_021), (101, 30_011),
    ),
    *cases(
        "Gibbs sweeps", samplers.gibbs, NUMPY,
        (2, 1001), (2, 100_003, 3), (3, 30_011), (5, 20_011), (10, 5003, 4),
    ),
    *cases("Gibbs sweeps", samplers.gibbs, BOTH, (50, 1001, 8)),
    *cases("fit", samplers.default_fit, ALONE, (3, 51), (10, 53), (31, 151)),
    *cases(
        "fit, heavy tails", samplers.heavy_tailed_fit, ("gaussian",),
        (2, 101, 0.67), (10, 251, 0.67), (5, 1_000_003, 0.67),
    ),
    *cases("fit, LKJ", samplers.lkj_fit, ALONE, (3, 51), (31, 151)),
    *cases("fit, custom prior", samplers.custom_fit, ALONE, (3, 51)),
    *cases("fit, missing cells", samplers.gappy_fit, ALONE, (5, 203)),
    *cases(
        "fit, three patterns of gaps", samplers.patterned_fit, ("complete",),
        (5, 10_007, 0.1), (5, 1_000_003, 0.1),
    ),
    *cases(
        "scatter", closed_forms.scatter, ("numpy", "np.cov", "sklearn"),
        (3, 101), (3, 2_000_003, 3), (9, 700_001, 3), (17, 200_003), (101, 20_011), (251, 9001), (503, 3001),
        rival="np.cov",
    ),
    *cases("weighted scatter", closed_forms.weighted_scatter, ("np.cov",), (5, 300_007)),
    *cases("mle, missing cells", closed_forms.em, ALONE, (7, 20_011)),
    *cases("conjugate fits", closed_forms.conjugate_batch, BOTH, (2, 1)),
    *cases("conjugate fits", closed_forms.conjugate_batch, NUMPY, (2, 20_011, 3), (5, 20_011, 3)),
    *cases("empirical Bayes", closed_forms.empirical_bayes, NUMPY, (5, 1), (101, 1)),
    *cases("empirical Bayes", closed_forms.empirical_bayes, ALONE, (5, 2003)),
    *cases("exact intervals", summaries.exact_intervals, NUMPY, (3, 4001), (31, 4001)),
    *cases("chain intervals", summaries.chain_intervals, NUMPY, (3, 4004), (31, 4004)),
    *cases("Gibbs summary", summaries.summary, ALONE, (11, 4004)),
    *cases("predict", summaries.predictions, SCIPY, (5, 100_003)),
    *cases("expect", summaries.expectation, NUMPY, (5, 200_003)),
    *cases("binomial", closed_forms.binomial, SCIPY, (1, 53)),
    *cases("grid", closed_forms.grid, ALONE, (2, 1003)),
    *cases(
        "weighted draw, LKJ", integration.under_lkj, ("inverse Wishart",),
        (2, 2**23, 0.5), (5, 2**21, 0.5), (10, 2**19, 0.5),
    ),
    *cases(
        "weighted draw, @njit prior", integration.under_compiled_prior, ("inverse Wishart",),
        (2, 2**23, 0.25), (5, 2**21, 0.25), (10, 2**19, 0.25),
    ),
    *cases(
        "time to rtol=1e-5", integration.to_an_error, ("random",),
        (2, 11, 100), (2, 101, 100), (2, 1009, 100), (3, 31, 30), (3, 1009, 30), (5, 101, 5), (5, 1009, 5),
        (10, 1009, 1),
    ),
    *cases(
        "expect, @njit, random", integration.on_random_draws, ("iter_rvs",),
        (2, 2**23, 0.5), (3, 2**22, 0.5), (10, 2**19, 0.5),
    ),
    *cases(
        "expect, @njit, Sobol", integration.on_sobol_points, ("iter_rvs",),
        (2, 2**23, 0.5), (3, 2**22, 0.5), (10, 2**19, 0.5),
    ),
    *cases(
        "draw in a user's loop", embedded.in_a_loop, ("generator",),
        (2, 200_003, 3), (3, 100_003, 3), (5, 50_021, 3), (7, 30_011, 3), (10, 20_011, 3),
    ),
    *cases("BayesianCovariance", embedded.estimator, ALONE, (5, 101)),
    *cases("command line", embedded.command_line, ("pandas",), (5, 200_003)),
]
# fmt: on
CASES = [case._replace(peers=case.peers + BY_HAND) if case.name in README_ROWS else case for case in CASES]
