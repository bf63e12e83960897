"""Where one labelled argument meets another, they are in one order or refused."""

import pickle

import numpy as np
import pytest
from helpers import random_rows, random_scale
from numpy.testing import assert_array_equal
from scipy import stats

import fastcov as fc

pd, pl, pa, xr = map(pytest.importorskip, ("pandas", "polars", "pyarrow", "xarray"))

NAMES, OTHER = list("abc"), list("cab")
S = pd.DataFrame(random_scale(3), NAMES, NAMES)
SDS = pd.Series([1.0, 2.0, 3.0], NAMES)
DATA = pd.DataFrame(random_rows(20, 3), columns=NAMES)
FORMS = {
    "pandas": lambda frame: frame,
    "columns only": lambda frame: frame.reset_index(drop=True),
    "rows only": lambda frame: frame.set_axis(range(3), axis=1),
    "polars": lambda frame: pl.DataFrame(frame.to_dict("list")),
    "arrow": lambda frame: pa.table(frame.to_dict("list")),
    "xarray": lambda frame: xr.DataArray(frame).expand_dims(draw=[7]),
    "list of frames": lambda frame: [frame.to_numpy(), frame],
    "list of rows": lambda frame: [row for _, row in frame.iterrows()],
}
every_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
LAWS = {
    "InverseWishart": lambda scale, sds: fc.InverseWishart(5, scale),
    "Wishart": lambda scale, sds: fc.Wishart(5, scale),
    "HuangWand": lambda scale, sds: fc.HuangWand(2, sds),
    "LKJ": lambda scale, sds: fc.LKJ(2, stats.gamma(sds, scale=2)),
}


def refused():
    return pytest.raises(ValueError, match="put it in their order")


@every_form
@pytest.mark.parametrize("law", LAWS.values(), ids=LAWS)
def test_a_density_is_taken_only_in_the_order_of_its_parameters(law, form):
    labelled, bare = pickle.loads(pickle.dumps(law(S, SDS))), law(S.to_numpy(), SDS.to_numpy())
    assert_array_equal(labelled.logpdf(form(S)), bare.logpdf(S.to_numpy()))
    with refused():
        labelled.logpdf(form(S.loc[OTHER, OTHER]))


@every_form
def test_a_scale_in_any_form_keeps_its_labels(form):
    prior = fc.InverseWishart(5, form(S.loc[OTHER, OTHER]))
    with refused():
        prior.pdf(S)
    with refused():
        fc.conjugate(DATA, prior)


def test_rows_must_be_in_the_order_of_the_columns():
    # By position this is symmetric and positive definite, but by label it has 1 on its diagonal.
    crossed = pd.DataFrame([[2.0, 1.0], [1.0, 2.0]], ["b", "a"], ["a", "b"])
    numbered = pd.DataFrame(crossed.to_numpy(), [1, 0], [0, 1])
    for matrix in crossed, numbered, [crossed], xr.DataArray(crossed):
        for use in (
            lambda x: fc.InverseWishart(5, x),
            fc.Wishart(5, np.eye(2)).logpdf,
            fc.LKJ().logpdf,
            lambda x: fc.Scatter(x, 5),
            lambda x: fc.empirical_bayes(DATA[["a", "b"]], target=x),
        ):
            with refused():
                use(matrix)


def test_the_parameters_of_one_prior_must_agree():
    for make in (
        lambda: fc.InverseWishart(5, [S, S.loc[OTHER, OTHER]]),
        lambda: fc.NormalInverseWishart(SDS[OTHER], 1, 5, S),
        lambda: fc.LKJ(1, stats.gamma(SDS, scale=SDS[OTHER])),
    ):
        with refused():
            make()


def test_default_labels_do_not_hide_real_ones():
    unnamed = SDS.reset_index(drop=True)
    for prior in (
        fc.NormalInverseWishart(unnamed, 1, 5, S.loc[OTHER, OTHER]),
        fc.NormalInverseWishart(SDS[OTHER], 1, 5, pd.DataFrame(S.to_numpy())),
        fc.LKJ(1, stats.gamma(unnamed, scale=SDS[OTHER])),
    ):
        with refused():
            fc.fit(DATA, prior)


def test_unrelated_labels_go_by_position():
    law, values = fc.InverseWishart(5, S), S.to_numpy()
    for index, columns in (None, None), (list("xyz"), NAMES), (None, [1, 2, 3]):
        assert law.logpdf(pd.DataFrame(values, index, columns)) == law.logpdf(values)


def test_plots():
    pytest.importorskip("matplotlib")
    from fastcov import plot

    with refused():
        plot.ellipse(fc.conjugate(DATA, fc.Jeffreys()), truth=S.loc[OTHER, OTHER])
    with pytest.raises(ValueError, match="several columns"):
        plot.ellipse(fc.conjugate(DATA.set_axis(list("aab"), axis=1), fc.Jeffreys()), ("a", "b"))
