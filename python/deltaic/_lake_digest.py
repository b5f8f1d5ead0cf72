"""A digest of a table's rows, which tells whether they are still a sink's own once the history no longer does.

It is the sum of a hash of each row, so their order and their files do not count, and a change adds its own. Nor does
a column of NULLs count. Lakes store it, so it must stay as it is.
"""

import json
import zlib
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

#: A digest is less than this, and so fits a signed integer.
MODULUS = 1 << 63


def digest_of(batches: Iterable[pa.RecordBatch]) -> int:
    total = 0
    for batch in filter(len, batches):
        rows = pa.repeat(_word(1), len(batch))
        for name, values in zip(batch.schema.names, batch.columns, strict=True):
            hashes = _mixed(pc.add(_mixed(_words(values)), _word(zlib.crc32(name.lower().encode()))))
            rows = pc.add(rows, hashes.fill_null(_word(0)))
        total += pc.sum(_mixed(rows)).as_py()
    return total % MODULUS


def _word(number: int) -> pa.Scalar:
    return pa.scalar(number, pa.uint64())


def _mixed(words: pa.Array) -> pa.Array:
    """Arrow's plain arithmetic wraps around."""
    for factor in (0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93):
        words = pc.multiply(words, _word(factor))
        words = pc.bit_wise_xor(words, pc.shift_right(words, _word(32)))
    return words


def _words(values: pa.Array) -> pa.Array:
    """One for each value but NULL, whichever of Arrow's layouts holds it."""
    kind = values.type
    if pa.types.is_floating(kind):
        reals = pc.add(values.cast(pa.float64()), 0.0)
        return pc.if_else(pc.is_nan(reals), _word(MODULUS), reals.view(pa.uint64()))
    if pa.types.is_temporal(kind):
        values = values.view(pa.int32() if kind.bit_width == 32 else pa.int64())
    if pa.types.is_integer(values.type) or pa.types.is_boolean(kind):
        return values.cast(pa.int64()).view(pa.uint64())
    if pa.types.is_nested(kind):
        texts = [None if value is None else json.dumps(value, default=str) for value in values.to_pylist()]
        values = pa.array(texts, pa.large_string())
    elif pa.types.is_decimal(kind):
        values = values.cast(pa.large_string())
    distinct = values.cast(pa.large_binary()).dictionary_encode()
    return pa.array(map(zlib.crc32, distinct.dictionary.to_pylist()), pa.uint64()).take(distinct.indices)
