"""The plots, by what they draw."""

import io
import itertools
import subprocess
import sys

import numpy as np
import pytest
from scipy import integrate, stats

import fastcov as fc
from fastcov import lowdim, plot

plt = pytest.importorskip("matplotlib.pyplot")

NAMES = ["a", "b", "c"]
COVARIANCE = np.array([[4.0, -1.5, 0.0], [-1.5, 2.0, 0.6], [0.0, 0.6, 1.0]])
DATA = fc.Scatter(40 * COVARIANCE, 40, names=NAMES)
PRIOR = fc.InverseWishart(5, np.eye(3))
POSTERIORS = {
    "exact": lambda: fc.conjugate(DATA, PRIOR),
    "importance": lambda: fc.importance(DATA, PRIOR, draws=5000, rng=0),
    "chain": lambda: fc.gibbs(DATA, rng=0),
    "empirical": lambda: fc.empirical_bayes(DATA),
}
MATRIX_PLOTS = [plot.ellipse, plot.correlations, plot.intervals]


@pytest.fixture(autouse=True)
def _figures():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.fixture(params=POSTERIORS)
def post(request):
    return POSTERIORS[request.param]()


def texts(labels):
    return [label.get_text() for label in labels]


def line(ax, label):
    (found,) = (each for each in ax.lines if each.get_label() == label)
    return found.get_xydata()


def mahalanobis(points, covariance):
    return np.einsum("mi,ij,mj->m", points, np.linalg.inv(covariance), points)


@pytest.mark.parametrize("units", [(1, 1, 1), (1e-100, 1, 1e100)])
def test_ellipse_and_band_are_the_posterior_quantiles(units):
    rows = np.random.default_rng(0).multivariate_normal([5, -3, 9], COVARIANCE @ COVARIANCE, 20) * units
    post = fc.conjugate(rows, fc.Jeffreys())
    ax = plot.ellipse(post, (2, "x0"), mass=0.8, level=0.9)
    block, scale = [2, 0], np.take(units, [2, 0])
    matrix = post.distribution.scale[np.ix_(block, block)] / np.outer(scale, scale)
    ring = ax.patches[0].get_xy()
    half = len(ring) // 2
    # For any u, u' Sigma^-1 u / u' D^-1 u is chi-square with the block's degrees of freedom.
    for points, probability in (line(ax, "posterior"), 0.5), (ring[:half], 0.05), (ring[half:-1], 0.95):
        ratios = stats.chi2.ppf(0.8, 2) / mahalanobis((points - post.location[block]) / scale, matrix)
        error = np.sqrt(probability * (1 - probability) / 4000)
        assert stats.chi2.cdf(ratios, post.distribution.df - 1) == pytest.approx(probability, abs=4.5 * error)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("x2", "x0")


def test_ellipse_of_every_posterior(post):
    ax = plot.ellipse(post, ("a", "b"), truth=COVARIANCE)
    reach = stats.chi2.ppf(0.95, 2)
    assert mahalanobis(line(ax, "truth"), COVARIANCE[:2, :2]) == pytest.approx(reach)
    average = post.rvs(4000, rng=0).mean(0)
    assert mahalanobis(line(ax, "posterior"), average[:2, :2]) == pytest.approx(reach, rel=0.1)
    assert texts(ax.get_legend().get_texts()) == ["posterior", "95% credible band", "truth"]
    assert np.array_equal(line(ax, "posterior"), line(plot.ellipse(post), "posterior"))


@pytest.mark.parametrize("of", ["correlation", "partial_correlation"])
def test_heat_map_dots_the_intervals_that_exclude_zero(post, of):
    ax = plot.correlations(post, of, level=0.9)
    mean, (low, high) = post.mean(of), post.interval(0.9, of)
    pairs = [(0, 1), (0, 2), (1, 2)]
    assert ax.images[0].get_array().compressed() == pytest.approx([mean[pair] for pair in pairs])
    assert {text.get_position(): float(text.get_text()) for text in ax.texts} == pytest.approx(
        {pair: mean[pair] for pair in pairs}, abs=0.005
    )
    dots = {tuple(point) for point in ax.collections[0].get_offsets().round()}
    assert dots == {pair for pair in pairs if low[pair] * high[pair] > 0}
    assert (0, 1) in dots
    assert of == "partial_correlation" or (0, 2) not in dots
    assert dict(zip(ax.get_xticks(), texts(ax.get_xticklabels()), strict=True)) == {0: "a", 1: "b"}
    assert dict(zip(ax.get_yticks(), texts(ax.get_yticklabels()), strict=True)) == {1: "b", 2: "c"}


@pytest.mark.parametrize(
    ("of", "count"), [("sd", 3), ("correlation", 3), ("covariance", 6), ("precision", 6)]
)
def test_intervals_stand_beside_their_labels(post, of, count):
    ax = plot.intervals(post, of, level=0.8)
    entries = [tuple(map(NAMES.index, label.split(", "))) for label in texts(ax.get_yticklabels())]
    low, high = post.interval(0.8, of)
    assert len(set(entries)) == count
    assert np.array(ax.collections[0].get_segments()) == pytest.approx(
        np.array([[(low[entry], row), (high[entry], row)] for row, entry in enumerate(entries)])
    )
    assert ax.lines[0].get_xdata() == pytest.approx([post.mean(of)[entry] for entry in entries])


def test_intervals_keep_the_largest_and_say_so():
    ax = plot.intervals(POSTERIORS["exact"](), limit=2)
    assert texts(ax.get_yticklabels()) == ["a, b", "b, c"]
    assert "the 2 largest of 3" in ax.get_title()


def test_a_posterior_without_a_mean_still_plots():
    post = fc.conjugate(fc.Scatter(COVARIANCE, 3), fc.IndependenceJeffreys())
    ax = plot.intervals(post, "covariance")
    assert len(ax.collections[0].get_segments()) == 6
    assert "mean does not exist" in ax.get_title()
    assert np.isfinite(plot.ellipse(post).patches[0].get_xy()).all()


@pytest.mark.parametrize("function", MATRIX_PLOTS)
def test_widths_are_drawn_at_the_boundary(function):
    ax = function(fc.empirical_bayes(DATA, target="sample"))
    assert ax.patches or ax.collections


def test_traces_are_the_chains():
    post = POSTERIORS["chain"]()
    ax = plot.traces(post, ("c", 1))
    assert np.array_equal([each.get_ydata() for each in ax.lines], post.draws[..., 2, 1])
    assert f"{post.rhat[2, 1]:.3f}" in ax.get_title()
    slowest = np.unravel_index(post.ess.argmin(), (3, 3))
    assert np.array_equal(plot.traces(post).lines[0].get_ydata(), post.draws[0, :, *slowest])


@pytest.mark.parametrize("case", ["default", "lkj", "missing cells"])
def test_posteriors_from_fit(case):
    rows = np.random.default_rng(0).multivariate_normal([5, -3, 9], COVARIANCE, 40)
    if case == "missing cells":
        rows[::7, 0] = rows[1::9, 2] = np.nan
    post = fc.fit(rows, fc.LKJ(2) if case == "lkj" else None, rng=0)
    ring = line(plot.ellipse(post), "posterior") - post.location[:2]
    assert mahalanobis(ring, post.mean()[:2, :2]) == pytest.approx(stats.chi2.ppf(0.95, 2), rel=0.1)
    shown = plot.correlations(post).images[0].get_array().compressed()
    assert shown == pytest.approx(post.mean("correlation")[np.triu_indices(3, 1)])
    assert plot.intervals(post, "sd").lines[0].get_xdata() == pytest.approx(post.mean("sd"))
    if case == "lkj":
        assert line(plot.weights(post), "importance weights")[-1, 1] == pytest.approx(1)
    else:
        ax = plot.traces(post, (0, 1))
        assert np.array_equal([each.get_ydata() for each in ax.lines], post.draws[..., 0, 1])
        assert ax.get_title().startswith("16 chains")


def test_weights_accumulate_and_a_failed_run_says_so():
    with pytest.warns(fc.UnreliableRunWarning):
        post = fc.importance(DATA, PRIOR, proposal="prior", draws=5000, rng=0)
    ax = plot.weights(post)
    weights = sorted(post.weighted_draws()[1], reverse=True)
    counts, shares = line(ax, "importance weights").T
    assert shares == pytest.approx([sum(weights[: int(count)]) for count in counts])
    assert counts[[0, -1]].tolist() == [1, len(weights)]
    assert "of 5,000 draws" in ax.get_title()
    assert "failed its diagnostics" in ax.get_title()
    assert "failed" not in plot.weights(POSTERIORS["importance"]()).get_title()


@pytest.mark.parametrize(("successes", "trials"), [(1, 5), (3_000_000, 10_000_000)])
def test_binomial_density_follows_the_posterior(successes, trials):
    ax = plot.density(lowdim.binomial(successes, trials, stats.beta(1, 9)), level=0.9)
    exact = stats.beta(1 + successes, 9 + trials - successes)
    curves = {
        "prior": stats.beta(1, 9),
        "likelihood, scaled": stats.beta(1 + successes, 1 + trials - successes),
        "posterior": exact,
    }
    for label, distribution in curves.items():
        points, heights = line(ax, label).T
        assert heights == pytest.approx(distribution.pdf(points), rel=1e-6)
    assert integrate.trapezoid(heights, points) == pytest.approx(1, abs=1e-3)
    shaded = ax.collections[0].get_paths()[0].vertices[:, 0]
    assert exact.cdf([shaded.min(), shaded.max()]) == pytest.approx([0.05, 0.95], abs=0.005)


def test_grid_density_is_the_chosen_marginal():
    post = lowdim.grid(lambda a, b: stats.norm.logpdf(a) + stats.norm.logpdf(b, 3, 0.01), (-9, 9), (-9, 9))
    points, heights = line(plot.density(post, 1), "posterior").T
    assert heights == pytest.approx(stats.norm.pdf(points, 3, 0.01), abs=0.03 * heights.max())
    assert integrate.trapezoid(heights, points) == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("function", [*MATRIX_PLOTS, plot.network, plot.traces])
def test_names_are_never_mathtext(function):
    # As mathtext, each of these would raise when drawn.
    post = fc.gibbs(fc.Scatter(DATA.matrix, 40, names=[r"$\nope$", r"$_$ \$", "$^$"]), rng=0)
    function(post).figure.savefig(io.BytesIO())


@pytest.mark.parametrize("function", [plot.correlations, plot.intervals])
@pytest.mark.parametrize("d", [2, 30])
def test_labels_fit_and_do_not_overlap(function, d):
    names = [f"a long name that would crowd out the plot {column}" for column in range(d)]
    ax = function(fc.conjugate(fc.Scatter(30 * np.eye(d) + 20, 50, names=names), fc.Jeffreys()))
    ax.figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in ax.get_yticklabels()]
    assert len(set(texts(ax.get_yticklabels()))) == len(boxes) >= d - 1
    assert not any(first.overlaps(second) for first, second in itertools.pairwise(boxes))
    assert min(box.x0 for box in boxes) >= 0


@pytest.mark.parametrize("function", MATRIX_PLOTS)
def test_given_axes_are_used(function):
    _, ax = plt.subplots()
    assert function(POSTERIORS["exact"](), ax=ax) is ax
    assert ax.has_data()
    assert len(plt.get_fignums()) == 1


def one_column():
    return fc.conjugate(fc.Scatter([[5.0]], 5), fc.Jeffreys())


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda post: plot.ellipse(COVARIANCE), TypeError, "not ndarray"),
        (lambda post: plot.ellipse(post, ("a", "z")), ValueError, "names 'z'"),
        (lambda post: plot.ellipse(post, (0, 3)), ValueError, "position 3"),
        (lambda post: plot.ellipse(post, (0, 1.5)), TypeError, "integer"),
        (lambda post: plot.ellipse(post, "ab"), ValueError, "pair"),
        (lambda post: plot.ellipse(post, ("a", 0)), ValueError, "different"),
        (lambda post: plot.ellipse(post, level=95), ValueError, "level"),
        (lambda post: plot.ellipse(post, truth=np.eye(2)), ValueError, "shape"),
        (lambda post: plot.ellipse(post, truth=-np.eye(3)), ValueError, "positive definite"),
        (lambda post: plot.ellipse(one_column()), ValueError, "two columns"),
        (lambda post: plot.correlations(one_column()), ValueError, "two columns"),
        (lambda post: plot.correlations(post, "covariance"), ValueError, "of must be"),
        (lambda post: plot.correlations(post, ax=[]), TypeError, "ax must be"),
        (lambda post: plot.intervals(post, "variance"), ValueError, "of must be"),
        (lambda post: plot.intervals(post, limit=0), ValueError, "limit"),
        (lambda post: plot.intervals(fc.conjugate(np.ones((2, 5, 3)), PRIOR)), ValueError, "batch of 2"),
        (lambda post: plot.traces(post), TypeError, "gibbs"),
        (lambda post: plot.weights(post), TypeError, "importance"),
        (lambda post: plot.density(post), TypeError, "lowdim"),
        (lambda post: plot.density(lowdim.binomial(1, 5, stats.beta(1, 1)), 1), ValueError, "parameter"),
    ],
)
def test_bad_input_is_named_and_leaves_no_figure(call, error, message):
    with pytest.raises(error, match=message):
        call(POSTERIORS["exact"]())
    assert not plt.get_fignums()


def test_missing_matplotlib_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[plot\]"'):
        plot.intervals(POSTERIORS["exact"]())


def test_importing_loads_no_optional_library():
    code = "import sys, fastcov.plot, fastcov.study; print({'matplotlib', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_the_network_joins_the_names_of_each_edge_in_the_colour_of_its_sign(post):
    ax = plot.network(post)
    names = {text.get_position(): text.get_text() for text in ax.texts}
    positive, negative = (
        ["".join(names[tuple(end)] for end in line) for line in lines.get_segments()]
        for lines in ax.collections[:2]
    )
    assert sorted(names.values()) == NAMES
    assert ("bc" in positive, negative) == (True, ["ab"])
    assert len(positive) + 1 == len(post.edges())


def test_a_wide_network_leaves_out_the_columns_without_an_edge():
    covariance = np.eye(70)
    covariance[3, 4] = covariance[4, 3] = 0.5
    ax = plot.network(fc.conjugate(fc.Scatter(500 * covariance, 500), fc.Jeffreys()))
    assert [text.get_text() for text in ax.texts] == ["x3", "x4"]
    assert "68 columns have none" in ax.get_title()
