"""`fit` for Student's t rows."""

import numpy as np

from .. import _checks as checks
from .._data.scatter import Data
from .._likelihoods.student import StudentData, student_data
from .._likelihoods.ties import LEAST_DF
from .._models.base import Prior
from .._samplers.run_length import mixed
from .._samplers.student import StudentRun, StudentSample
from ..posterior import StudentPosterior

_CHAINS = 16
_MOST_SECONDS = 60  # of lengthened runs; as estimated, not measured, so that a seed fixes the outcome
# Shares of a variance that ties leave to it.
_LEAST_KEPT = 0.5
_KEPT_WITHOUT_REMARK = 0.8


def student_posterior(
    data: Data, prior: Prior, assume_centered: bool, rng: np.random.Generator, progress: bool | None
) -> StudentPosterior:
    rows, prior = student_data(data, assume_centered), prior.for_weighted_rows()
    likelihood = prior.likelihood(rows.typical)
    sample = mixed(StudentRun(rows, likelihood, prior, _CHAINS, rng, progress), _MOST_SECONDS)
    assert isinstance(sample, StudentSample)
    observed = likelihood.observed
    notes = *observed.notes, *_judge_ties(rows, np.median(sample.dfs, (-2, -1)), observed.names)
    return StudentPosterior(observed._replace(notes=notes), prior.name, sample)


def _judge_ties(data: StudentData, dfs: np.ndarray, names: list[str] | None) -> list[str]:
    """Refuse a fit that ties have distorted, and remark on the worst that they have touched."""
    remarks = []
    for item in np.ndindex(dfs.shape):
        own = item[0] if data.least_dfs.size > 1 else 0  # one data set may serve a batch of priors
        if not data.ties[own]:
            continue
        least, df = data.least_dfs.flat[own], float(dfs[item])
        tie = min(data.ties[own], key=lambda tie: tie.kept(df))
        subject, kept = f"the data{checks.batch_item(item)}, {tie.text(names)}", tie.kept(df)
        if kept < _LEAST_KEPT:
            raise ValueError(
                f"in {subject}. A Student's t fit takes the other {tie.outside:,} for outliers, and "
                "collapses onto those that agree. Drop such columns or repeated rows, or use "
                'likelihood="robust"'
            )
        if kept < _KEPT_WITHOUT_REMARK or least > LEAST_DF:
            remark = f"In {subject}, which takes about {1 - kept:.0%} off the variance across them."
            remarks.append((kept, remark + f" The df is held above {least:.3g}." * bool(least > LEAST_DF)))
    return [min(remarks)[1]] if remarks else []
