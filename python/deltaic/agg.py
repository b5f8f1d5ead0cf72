"""Metrics for `Builder.aggregate`: one value for each group. Each means its SQL counterpart.

A column may also be any SQL expression.
"""

from typing import Literal, TypeAlias

from deltaic._core import Aggregate as Metric
from deltaic._core import QueryError, _agg

How: TypeAlias = Literal["sample", "pop"]


def _of_population(how: How) -> bool:
    if how not in ("sample", "pop"):
        raise QueryError(f"how must be 'sample' or 'pop', not {how!r}")
    return how == "pop"


def count() -> Metric:
    """The number of rows."""
    return _agg.count()


def sum(col: str) -> Metric:
    """SQL's `sum`."""
    return _agg.sum(col)


def mean(col: str) -> Metric:
    """SQL's `avg`."""
    return _agg.mean(col)


def min(col: str) -> Metric:
    """The least value."""
    return _agg.min(col)


def max(col: str) -> Metric:
    """The greatest value."""
    return _agg.max(col)


def product(col: str) -> Metric:
    """The product, as a `DOUBLE`."""
    return _agg.product(col)


def var(col: str, how: How = "sample") -> Metric:
    """The variance of a sample or of a population."""
    return _agg.var(col, _of_population(how))


def stddev(col: str, how: How = "sample") -> Metric:
    """The standard deviation of a sample or of a population."""
    return _agg.stddev(col, _of_population(how))


def weight_total(w: str) -> Metric:
    """The sum of the weights."""
    return _agg.weight_total(w)


def weighted_sum(x: str, w: str) -> Metric:
    """The sum of `x * w`."""
    return _agg.weighted_sum(x, w)


def weighted_average(x: str, w: str) -> Metric:
    """The mean of `x` weighted by `w`, over the rows that have both."""
    return _agg.weighted_average(x, w)


def covariance(x: str, y: str, how: How = "sample") -> Metric:
    """The covariance of a sample or of a population."""
    return _agg.covariance(x, y, _of_population(how))


def pearson_correlation(x: str, y: str) -> Metric:
    """SQL's `corr`."""
    return _agg.pearson_correlation(x, y)


def ols_slope(x: str, y: str) -> Metric:
    """The slope of the least-squares line of `y` on `x`."""
    return _agg.ols_slope(x, y)


def ols_intercept(x: str, y: str) -> Metric:
    """The intercept of the least-squares line of `y` on `x`."""
    return _agg.ols_intercept(x, y)


def argmin(arg: str, by: str) -> Metric:
    """`arg` of the row with the least `by`."""
    return _agg.argmin(arg, by)


def argmax(arg: str, by: str) -> Metric:
    """`arg` of the row with the greatest `by`."""
    return _agg.argmax(arg, by)


def bool_and(col: str) -> Metric:
    """Whether all values are true."""
    return _agg.bool_and(col)


def bool_or(col: str) -> Metric:
    """Whether any value is true."""
    return _agg.bool_or(col)


def bit_and(col: str) -> Metric:
    """The bits that all values have."""
    return _agg.bit_and(col)


def bit_or(col: str) -> Metric:
    """The bits that any value has."""
    return _agg.bit_or(col)
