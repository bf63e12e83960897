"""What a summary says about the rows themselves: their tails, their order, and those that dominate."""

import math

from .. import _checks as checks
from .._data import column_label, column_list
from .._data.sketch import Sketch, Standardised
from .._likelihoods.gaussian import Observed
from .._likelihoods.order import Order, order_of
from .._likelihoods.tails import dominant_rows, heaviest_column

NO_ROWS = "A bare Scatter has no rows to check, so they are taken to be Gaussian and independent."

_MOST_NAMED = 5
_MOST_ITEMS = 200  # of a batch, that are looked at


def gaussian_remarks(observed: Observed) -> list[str]:
    """For a posterior that takes the rows to be Gaussian and independent."""
    remarks = []
    for sketch in sketches_of(observed):
        rows, found = Standardised.of(sketch.rows, sketch.counts, observed.known_mean), []
        if heaviest := heaviest_column(rows):
            found.append(
                f"The rows are not Gaussian: the tails of column {column_label(observed.names, heaviest[0])} "
                f"make its sd about {math.sqrt(heaviest[1]):.1f} times as uncertain as is shown. "
                'Use fit(data, likelihood="robust").'
            )
        if (order := order_of(sketch, observed.ordered)).kind == "time" and not order.trending:
            found.append(
                "The rows are not independent: neighbours resemble each other, so the intervals are too "
                'narrow. Use fit(data, likelihood="robust").'
            )
        remarks.append(found + trend_remarks(order, observed.names) + outlier_remarks(sketch, observed))
    return for_batch(remarks, observed)


def sketches_of(observed: Observed) -> list[Sketch]:
    if (sketch := observed.sketch) is None:
        return []
    count = min(len(sketch.rows), _MOST_ITEMS) if sketch.rows.ndim > 2 else 1
    return [sketch.item(index) for index in range(count)]


def for_batch(remarks: list[list[str]], observed: Observed) -> list[str]:
    """Those of the first data set that has any."""
    items = [item for item, found in enumerate(remarks) if found]
    if not items or observed.sketch is None or observed.sketch.rows.ndim == 2:
        return remarks[0] if items else []
    more = f", and {len(items) - 1} more of the first {len(remarks)} have remarks" if len(items) > 1 else ""
    return [f"Data{checks.batch_item((items[0],))}{more}: {' '.join(remarks[items[0]])}"]


def outlier_remarks(sketch: Sketch, observed: Observed) -> list[str]:
    rows = dominant_rows(Standardised.of(sketch.rows, sketch.counts, observed.known_mean))
    named = []
    for row, column, share in rows:
        value = "" if column is None else f", with {(sketch.measured or sketch).rows[row, column]:g},"
        what = (
            "a combination of columns" if column is None else f"column {column_label(observed.names, column)}"
        )
        named.append(f"row {sketch.places[row]}{value} makes {share:.0%} of the variance of {what}")
    if not named:
        return []
    shown = "; ".join(named[:_MOST_NAMED])
    more = f"; and {len(named) - _MOST_NAMED} more" if len(named) > _MOST_NAMED else ""
    return [
        f"Few rows dominate the estimate (counted from 0): {shown}{more}. Check them, or use "
        'likelihood="student", which outliers hardly move.'
    ]


def trend_remarks(order: Order, names: list[str] | None) -> list[str]:
    if not order.trending:
        return []
    columns = column_list(names, order.trending, _MOST_NAMED)
    return [
        f"The level of column{'s' * (len(order.trending) > 1)} {columns} trends or wanders, as prices "
        "do, so there is no stable covariance to estimate. Fit the changes from row to row, or the returns."
    ]


def order_remarks(order: Order, observed: Observed) -> list[str]:
    """For a posterior that allows for the order."""
    if order.kind == "time":
        remark = (
            "The intervals allow for time order."
            if observed.ordered
            else "Neighbouring rows resemble each other, so the intervals allow for time order. If their "
            "order means nothing, pass ordered=False."
        )
        return [remark, *trend_remarks(order, observed.names)]
    if order.kind == "none":
        return []
    how = "or grouped" if order.key is None else f"by column {column_label(observed.names, order.key)}"
    return [
        f"The rows look sorted {how}, and are taken to be independent. If their order is time, pass "
        "ordered=True; a level that trends has no stable covariance. If they fall into groups, pass groups=."
    ]
