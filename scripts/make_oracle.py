"""Write tests/oracle.json: posteriors at d = 2 from closed forms and quadrature, without fastcov.

Each mean, sd and evidence is found in two ways, and the file records how far they disagree.
"""

import json
from pathlib import Path
from types import SimpleNamespace

import mpmath
import numpy as np
from scipy import optimize, special, stats

CONVENTIONS = (
    "y_i ~ N(0, Sigma), known zero mean; scatter = sum of y_i y_i^T (not divided by n). IW(df, scale) has "
    "density proportional to |Sigma|^(-(df+d+1)/2) exp(-tr(scale Sigma^-1)/2). log_evidence is the log "
    "density of the n observed vectors, (2 pi)^(-n d/2) included. mode maximises the density over the "
    "distinct entries of Sigma. stein is inv(E[Sigma^-1]). sd is entrywise. check_error is the largest "
    "disagreement between two methods (absolute for log_evidence, relative to the largest entry for mean and "
    "sd). scripts/make_oracle.py writes this file, and defines the priors."
)
DATA = [
    (10, [[8.7, 1.9], [1.9, 23.4]]),
    (100, [[108.3, -11.6], [-11.6, 187.2]]),
    (1000, [[1021.5, 37.8], [37.8, 1943.1]]),
    (10, [[31.0, -9.5], [-9.5, 4.5]]),
]
PRIORS = [
    {"name": "inverse_wishart", "part": "a", "df": 5, "scale": [[4.0, 0.0], [0.0, 5.0]]},
    {"name": "inverse_wishart", "part": "b", "df": 5, "scale": [[2.0, 0.0], [0.0, 4.0]]},
    {"name": "jeffreys", "determinant_power": -2.0},
    {"name": "independence_jeffreys", "determinant_power": -1.5},
    *({"name": "huang_wand", "nu": nu, "A": [a, a]} for nu in (2, 5) for a in (0.05, 25.0)),
    {"name": "lkj_lognormal", "eta": 2, "log_sd_mean": 0, "log_sd_sd": 1},
]
LARGEST_ERROR = 1e-10
FLOATS = SimpleNamespace(log=np.log, loggamma=special.gammaln, pi=np.pi)  # in place of mpmath, for arrays

# Nodes and weights for t, where a variable is its mode plus its width times sinh(t): the tails are long.
TRAPEZOID = np.linspace(-4.6, 4.6, 201), np.full(201, 9.2 / 200)
GAUSS_LEGENDRE = tuple(4.4 * each for each in special.roots_legendre(280))

# Below, a symmetric matrix is its entries (11, 12, 22), each of which may be an array.


def entries(matrix):
    return matrix[0][0], matrix[0][1], matrix[1][1]


def as_matrix(a, b, c):
    return [[float(a), float(b)], [float(b), float(c)]]


def inverse_wishart_moments(df, a, b, c):
    """The entries' means and variances."""
    factor = 1 / ((df - 2) * (df - 3) ** 2 * (df - 5))
    variances = 2 * (df - 2) * a * a, (df - 1) * b * b + (df - 3) * a * c, 2 * (df - 2) * c * c
    return [x / (df - 3) for x in (a, b, c)], [factor * x for x in variances]


def log_normaliser(df, a, b, c, math=FLOATS):
    """The log of the integral of |Sigma|^(-(df+3)/2) exp(-tr(scale Sigma^-1)/2)."""
    log_gamma = math.log(math.pi) / 2 + math.loggamma(df / 2) + math.loggamma((df - 1) / 2)
    return log_gamma - df / 2 * math.log((a * c - b * b) / 4)


def log_evidence(n, scatter, df, scale, math=FLOATS):
    """Under an inverse Wishart prior."""
    after = log_normaliser(df + n, *(x + y for x, y in zip(scale, scatter, strict=True)), math)
    return after - log_normaliser(df, *scale, math) - n * math.log(2 * math.pi)


def as_inverse_wishart(prior):
    """Its df and scale. A power of the determinant is the limit of a zero scale."""
    if "scale" in prior:
        return prior["df"], entries(prior["scale"])
    return round(-2 * prior["determinant_power"] - 3), (0.0, 0.0, 0.0)


@mpmath.workdps(40)
def closed_form(n, scatter, prior):
    df, scale = as_inverse_wishart(prior)
    scatter, scale = ([mpmath.mpf(x) for x in matrix] for matrix in (scatter, scale))
    total = [x + y for x, y in zip(scale, scatter, strict=True)]
    means, variances = inverse_wishart_moments(mpmath.mpf(df + n), *total)
    found = {
        "posterior_df": df + n,
        "posterior_scale": as_matrix(*total),
        "mean": as_matrix(*means),
        "mode": as_matrix(*(x / (df + n + 3) for x in total)),
        "stein": as_matrix(*(x / (df + n) for x in total)),
        "sd": as_matrix(*map(mpmath.sqrt, variances)),
    }
    if "scale" in prior:
        # The mean of the squared likelihood is the evidence of the rows seen twice.
        once, twice = (log_evidence(k * n, [k * x for x in scatter], df, scale, mpmath) for k in (1, 2))
        found["log_evidence"] = float(once)
        found["prior_sampling_ess_fraction"] = float(mpmath.exp(2 * once - twice))
    return found


def integrate(integrand, start, width, rule):
    """`integrand` gives the log joint density, and the entries' conditional means and variances."""
    mode = optimize.minimize(lambda x: -integrand(*x)[0], start, method="Nelder-Mead").x
    nodes, weights = rule
    log_density, means, variances = integrand(*np.ix_(*(x + width * np.sinh(nodes) for x in mode)))
    highest = log_density.max()
    masses = np.exp(log_density - highest)
    for along_axis in np.ix_(*[width * np.cosh(nodes) * weights] * len(mode)):
        masses *= along_axis
    total = masses.sum()
    mean = [(masses * x).sum() / total for x in means]
    squares = (masses * (v + (x - m) ** 2) for x, v, m in zip(means, variances, mean, strict=True))
    sd = [np.sqrt(each.sum() / total) for each in squares]
    return {"mean": as_matrix(*mean), "sd": as_matrix(*sd), "log_evidence": float(highest + np.log(total))}


def over_matrices(n, scatter, prior, rule):
    """Over the log sds u and v, and Fisher's z."""

    def integrand(u, v, z):
        log_one_less_square = -2 * np.log(np.cosh(z))  # of the correlation

        def kernel(power, a, b, c):
            """The log of |Sigma|^power exp(-tr(matrix Sigma^-1)/2)."""
            trace = a * np.exp(-2 * u) - 2 * b * np.tanh(z) * np.exp(-u - v) + c * np.exp(-2 * v)
            return power * (2 * (u + v) + log_one_less_square) - trace * np.cosh(z) ** 2 / 2

        if prior["name"] == "lkj_lognormal":
            log_sd = stats.norm(prior["log_sd_mean"], prior["log_sd_sd"])
            of_z = prior["eta"] * log_one_less_square - special.betaln(0.5, prior["eta"])
            log_prior = log_sd.logpdf(u) + log_sd.logpdf(v) + of_z
        else:
            df, scale = as_inverse_wishart(prior)
            log_jacobian = np.log(4) + 3 * (u + v) + log_one_less_square
            log_prior = kernel(-(df + 3) / 2, *scale) + log_jacobian
            log_prior -= log_normaliser(df, *scale) if "scale" in prior else 0
        sigma = np.exp(2 * u), np.tanh(z) * np.exp(u + v), np.exp(2 * v)
        return log_prior + kernel(-n / 2, *scatter) - n * np.log(2 * np.pi), sigma, (0, 0, 0)

    return integrate(integrand, np.zeros(3), (2 * n) ** -0.5, rule)


def over_huang_wand_scales(n, scatter, prior, rule):
    """Sigma | a ~ IW(nu + 1, 2 nu diag(1 / a)) and a_k ~ InvGamma(1/2, scale=1 / A_k^2). Over log a."""

    def integrand(*logs):
        nu = prior["nu"]
        scale = 2 * nu * np.exp(-logs[0]), 0, 2 * nu * np.exp(-logs[1])
        log_prior = sum(
            stats.invgamma(0.5, scale=size**-2).logpdf(np.exp(x)) + x
            for x, size in zip(logs, prior["A"], strict=True)
        )
        total = (x + y for x, y in zip(scale, scatter, strict=True))
        moments = inverse_wishart_moments(nu + 1 + n, *total)
        return log_prior + log_evidence(n, scatter, nu + 1, scale), *moments

    return integrate(integrand, np.zeros(2), 0.5, rule)


def disagreement(first, second):
    errors = [np.abs(np.subtract(first[k], second[k])).max() / np.max(first[k]) for k in ("mean", "sd")]
    if "log_evidence" in first:
        errors.append(abs(first["log_evidence"] - second["log_evidence"]))
    return max(errors)


def solve(n, scatter, prior):
    problem = n, entries(scatter), prior
    if prior["name"] in ("huang_wand", "lkj_lognormal"):
        method = over_huang_wand_scales if prior["name"] == "huang_wand" else over_matrices
        expected, check = method(*problem, TRAPEZOID), method(*problem, GAUSS_LEGENDRE)
    else:
        expected, check = closed_form(*problem), over_matrices(*problem, TRAPEZOID)
    error = float(f"{disagreement(expected, check):.1e}")
    if not error < LARGEST_ERROR:
        raise ArithmeticError(f"two methods differ by {error} for {prior} at n = {n}")
    return {"n": n, "scatter": scatter, "prior": prior, "expected": expected, "check_error": error}


if __name__ == "__main__":
    cases = ",\n".join(json.dumps(solve(n, scatter, prior)) for n, scatter in DATA for prior in PRIORS)
    path = Path(__file__).parents[1] / "tests" / "oracle.json"
    path.write_text(f'{{"conventions": {json.dumps(CONVENTIONS)},\n"cases": [\n{cases}\n]}}\n')
