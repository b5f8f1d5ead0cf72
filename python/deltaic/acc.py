"""Metrics for `Builder.accumulate`: one value for each row, from the rows of its group up to it."""

import json
import uuid
import warnings
from collections.abc import Callable, Iterable
from typing import Any

from deltaic._core import Running as Metric
from deltaic._core import _acc
from deltaic._fingerprint import cannot_be_compared, identify


def count() -> Metric:
    """The number of rows so far: 1, 2, 3."""
    return _acc.count()


def sum(col: str) -> Metric:
    """The sum so far, skipping NULL."""
    return _acc.sum(col)


def min(col: str) -> Metric:
    """The least value so far, skipping NULL."""
    return _acc.min(col)


def max(col: str) -> Metric:
    """The greatest value so far, skipping NULL."""
    return _acc.max(col)


def first(col: str) -> Metric:
    """The first value that is not NULL."""
    return _acc.first(col)


def product(col: str) -> Metric:
    """The product so far, skipping NULL."""
    return _acc.product(col)


def prev(col: str) -> Metric:
    """The value in the row before."""
    return _acc.prev(col)


def lag(col: str, n: int = 1) -> Metric:
    """The value `n` rows before."""
    return _acc.lag(col, n)


def convolution(col: str, kernel: Iterable[float]) -> Metric:
    """The last values times `kernel`, oldest first. NULL until there are enough rows; a NULL counts as 0."""
    return _acc.convolution(col, [float(k) for k in kernel])


def ema(col: str, alpha: float) -> Metric:
    """`alpha * x + (1 - alpha) * previous`, seeded by the first value."""
    return _acc.ema(col, alpha)


def tema(col: str, lam: float) -> Metric:
    """Like `ema` with `alpha = 1 - exp(-lam * gap)`. The gap is in the `along` column, in seconds for times."""
    return _acc.tema(col, lam)


def scan(
    fn: Callable[[Any, dict[str, Any]], tuple[Any, Any]], init: Any, dtype: str = "DOUBLE", *, version: object = None
) -> Metric:
    """A fold of your own: `fn(state, row)` returns the new state and the row's value, of the SQL type `dtype`.

    Each group starts from `init`. The state is stored as JSON, so a tuple comes back as a list. Changing the
    code of `fn`, or else `version` if that is given, changes the view's definition. The view refreshes only in a
    process that has built its chain.
    """

    def step(stored: bytes, row: dict[str, Any]) -> tuple[bytes, Any]:
        state, value = fn(json.loads(stored), row)
        return _stored(state), _plain(value)

    initial = _stored(init)
    code, unknown = identify(fn if version is None else str(version), initial)
    if unknown:
        warnings.warn(f"scan runs on every row, since {cannot_be_compared(unknown)}; give it version=", stacklevel=2)
        code = uuid.uuid4().hex
    return _acc.scan(code, initial, dtype, step)


def _stored(state: Any) -> bytes:
    return json.dumps(state, separators=(",", ":")).encode()


def _plain(value: Any) -> Any:
    """What is no plain value goes as text, which is then cast to the column's type."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if value is None or isinstance(value, (bool, float, str)) or (isinstance(value, int) and value.bit_length() < 64):
        return value
    return json.dumps(value, default=str, ensure_ascii=False) if isinstance(value, (list, tuple, dict)) else str(value)
