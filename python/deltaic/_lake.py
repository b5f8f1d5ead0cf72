"""What Delta Lake and Iceberg share: which types they hold, and how a change becomes an overwrite of some rows."""

import datetime
import itertools
import mmap
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from deltaic._core import InputError
from deltaic._lake_digest import MODULUS, digest_of
from deltaic.connectors import Delivery

FOREIGN_ROWS = "someone else has written or removed rows there; delete all its rows, or name another table"

#: In bytes. A sink merges no larger file.
SMALL_FILE = 8 << 20
#: Beyond this many values, an overwrite names their range.
_MOST_LISTED = 200
_DAYS = (datetime.date.min - datetime.date(1970, 1, 1)).days, (datetime.date.max - datetime.date(1970, 1, 1)).days
_MICROSECONDS_IN_A_DAY = 86_400_000_000
_STAND_INS = {
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
    pa.large_string(): pa.string(),
    pa.large_binary(): pa.binary(),
}
_PLAIN = {
    *(pa.bool_(), pa.int8(), pa.int16(), pa.int32(), pa.int64(), pa.float32(), pa.float64()),
    *(pa.string(), pa.binary(), pa.date32()),
}


@dataclass(frozen=True)
class Format:
    name: str
    has_small_integers: bool
    has_times: bool

    def schema_for(self, schema: pa.Schema) -> pa.Schema:
        """With types that hold every value of these."""
        return pa.schema([(field.name, self._type_for(field.type, field.name)) for field in schema])

    def holds_as(self, given: pa.DataType, held: pa.DataType) -> bool:
        try:
            return bool(self._type_for(given, "") == held)
        except InputError:
            return False

    def _type_for(self, given: pa.DataType, column: str) -> pa.DataType:
        given = _STAND_INS.get(given, given)
        if given in (pa.int8(), pa.int16()) and not self.has_small_integers:
            return pa.int32()
        if given in _PLAIN or pa.types.is_decimal128(given) or (given == pa.time64("us") and self.has_times):
            return given
        if pa.types.is_timestamp(given) and given.unit != "ns":
            return pa.timestamp("us", "UTC" if given.tz else None)
        if pa.types.is_dictionary(given):
            return self._type_for(given.value_type, column)
        if pa.types.is_map(given):
            return pa.map_(self._type_for(given.key_type, column), self._type_for(given.item_type, column))
        if pa.types.is_list(given) or pa.types.is_large_list(given) or pa.types.is_fixed_size_list(given):
            return pa.list_(self._type_for(given.value_type, column))
        if pa.types.is_struct(given) and all(field.name for field in given):
            return pa.struct([(field.name, self._type_for(field.type, column)) for field in given])
        raise InputError(f"{self.name} cannot hold the column {column} ({given}) exactly; cast it to another type")

    def check_values(self, values: pa.Array, column: str) -> None:
        """Both formats are made for the years 1 to 9999, and have no infinite dates."""
        kind = values.type
        if pa.types.is_struct(kind):
            for field in values.flatten():
                self.check_values(field, column)
        elif pa.types.is_map(kind):
            self.check_values(values.values, column)
        elif pa.types.is_list(kind):
            self.check_values(values.flatten(), column)
        elif pa.types.is_temporal(kind) and values.null_count < len(values):
            is_date = pa.types.is_date(kind)
            ends = pc.min_max(values.view(pa.int32() if is_date else pa.int64())).as_py().values()
            least, most = (0, 0) if pa.types.is_time(kind) else _DAYS
            if not all(least <= (end if is_date else end // _MICROSECONDS_IN_A_DAY) <= most for end in ends):
                raise InputError(f"{self.name} cannot hold a value of the column {column}, which is out of its range")


def with_weight(rows: pa.RecordBatch | pa.Table, weights: Any) -> Any:
    """Adds a last column, under a name that is free."""
    name = "_weight"
    while name in map(str.lower, rows.schema.names):
        name += "_"
    return rows.append_column(name, pa.repeat(weights, len(rows)) if isinstance(weights, int) else weights)


def conform(rows: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """With these columns, whose names may differ in case. Those that it lacks are NULL."""
    found = {name.lower(): values for name, values in zip(rows.schema.names, rows.columns, strict=True)}
    found |= dict(zip(rows.schema.names, rows.columns, strict=True))
    columns = [found.get(field.name, found.get(field.name.lower())) for field in schema]
    return pa.RecordBatch.from_arrays(
        [
            pa.nulls(len(rows), field.type) if values is None else values.cast(field.type)
            for values, field in zip(columns, schema, strict=True)
        ],
        names=schema.names,
    )


def count_to_merge(sizes: list[int]) -> int:
    """How many of the first files, by ascending size, make one of twice the size of any. So a row seldom moves."""
    smaller = itertools.accumulate(sizes)
    return max(
        (end for end, (rest, size) in enumerate(zip(smaller, sizes[1:], strict=False), 2) if size <= rest), default=0
    )


def spooled(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> pa.Table:
    """The rows are mapped from a file, so they need not fit in memory."""
    with tempfile.TemporaryFile() as file:
        with pa.ipc.new_stream(file, schema) as writer:
            for batch in batches:
                writer.write_batch(batch)
        file.flush()
        return pa.ipc.open_stream(pa.py_buffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))).read_all()


@dataclass(frozen=True)
class Selection:
    """The rows whose column has one of some values, or else a value between two."""

    column: str
    values: list[Any]
    is_range: bool
    has_null: bool


class Overwrite:
    """A delivery as the rows that take the place of some or all of a table's, which has this digest."""

    def __init__(self, delivery: Delivery, lake: Format, digest: int) -> None:
        self._lake = lake
        self._is_keyed = bool(delivery.key)
        self.schema = lake.schema_for(pa.schema(list(delivery.rows.schema)[:-1]))
        self._matched = delivery.key or self.schema.names
        self._preferred = delivery.key or delivery.unique
        self._added: Iterable[pa.RecordBatch]
        if delivery.whole and not delivery.key:
            self._added = (self._copies(batch, 1) for batch in delivery.rows)
            self._removed = self.schema.empty_table()
        elif delivery.key:
            rows = delivery.rows.read_all()
            keys = rows.select(delivery.key).append_column("_deleted", pa.array(range(len(rows)), pa.int64()))
            last = keys.group_by(delivery.key, use_threads=False).aggregate([("_deleted", "max")]).columns[-1]
            rows = rows.take(last)
            self._added = [self._stored(batch) for batch in rows.filter(pc.invert(rows["_deleted"])).to_batches()]
            removed = [] if delivery.whole else rows.to_batches()
            self._removed = pa.Table.from_batches(map(self._stored, removed), self.schema)
        else:
            batches = list(delivery.rows)
            self._added = [self._copies(batch, 1) for batch in batches]
            self._removed = pa.Table.from_batches([self._copies(batch, -1) for batch in batches], self.schema)
        #: After `rows`: how many of those are old ones, and the digest of the table with them.
        self.kept = 0
        self.digest = 0 if delivery.whole else digest

    def _stored(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        rows = conform(rows, self.schema)
        for name, values in zip(rows.schema.names, rows.columns, strict=True):
            self._lake.check_values(values, name)
        return rows

    def _copies(self, rows: pa.RecordBatch, sign: int) -> pa.RecordBatch:
        """The rows with weights of one sign, each as often as that says."""
        rows = rows.filter(pc.greater(pc.multiply(rows["_weight"], sign), 0))
        counts = pc.abs(rows["_weight"])
        if len(rows) and pc.max(counts).as_py() > 1:
            rows = rows.take([row for row, count in enumerate(counts.to_pylist()) for _ in range(count)])
        return self._stored(rows)

    @property
    def removes(self) -> bool:
        return len(self._removed) > 0

    def selection(self, columns: list[str]) -> Selection | None:
        """Holds for all the rows that go and come, by one of these columns. None stands for all rows."""
        for name in [*self._preferred, *self._matched]:
            kind = self.schema.field(name).type
            if name not in columns or not (pa.types.is_integer(kind) or kind in (pa.string(), pa.date32())):
                continue
            values = pa.chunked_array([*self._removed[name].chunks, *(rows[name] for rows in self._added)], kind)
            distinct = values.drop_null().unique()
            is_range = len(distinct) > _MOST_LISTED
            listed = list(pc.min_max(distinct).as_py().values()) if is_range else distinct.to_pylist()
            return Selection(name, listed, is_range, values.null_count > 0)
        return None

    def rows(self, old: Iterable[pa.RecordBatch] = ()) -> pa.Table:
        """What is left of `old`, and then the new rows."""
        rows = spooled(self.schema, itertools.chain(self._without_removed(old), self._added))
        self.digest = (self.digest + digest_of(rows.slice(self.kept).to_batches())) % MODULUS
        return rows

    def _without_removed(self, old: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        if not self.removes:
            return
        left = Counter(self._identities(self._removed))
        # Arrow tells at little cost which rows can be among them.
        telling = {
            field.name: self._removed[field.name].unique()
            for field in self.schema
            if field.name in self._matched
            and not pa.types.is_nested(field.type)
            and not pa.types.is_floating(field.type)
        }
        for batch in old:
            rows = conform(batch, self.schema)
            numbers = pa.array(range(len(rows)), pa.int64())
            suspects = numbers
            for name, values in telling.items():
                suspects = suspects.filter(pc.is_in(rows[name].take(suspects), values))
            gone = []
            for number, identity in zip(suspects.to_pylist(), self._identities(rows.take(suspects)), strict=True):
                if left[identity] > 0:
                    left[identity] -= 1
                    gone.append(number)
            is_gone = pc.is_in(numbers, pa.array(gone, pa.int64()))
            self.kept += len(rows) - len(gone)
            self.digest -= digest_of([rows.filter(is_gone)])
            yield rows.filter(pc.invert(is_gone))
        if not self._is_keyed and left.total() > 0:
            raise InputError(FOREIGN_ROWS)

    def _identities(self, rows: pa.Table | pa.RecordBatch) -> Iterable[tuple[Any, ...]]:
        return zip(*(map(_identity, rows[name].to_pylist()) for name in self._matched), strict=True)


def _identity(value: Any) -> Any:
    """Equal for the values that SQL takes for the same."""
    if isinstance(value, dict | list | tuple):
        return tuple(map(_identity, value.values() if isinstance(value, dict) else value))
    return "NaN" if value != value else value
