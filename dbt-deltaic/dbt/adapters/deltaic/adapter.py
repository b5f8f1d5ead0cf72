"""What dbt and the macros ask of a store."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from dbt.adapters.base.column import Column
from dbt.adapters.base.impl import ConstraintSupport
from dbt.adapters.base.meta import available
from dbt.adapters.base.relation import BaseRelation
from dbt.adapters.capability import Capability, CapabilityDict, CapabilitySupport, Support
from dbt.adapters.contracts.connection import AdapterResponse
from dbt.adapters.deltaic.connections import DeltaicConnectionManager
from dbt.adapters.deltaic.handle import Handle
from dbt.adapters.events.logging import AdapterLogger
from dbt.adapters.sql.impl import SQLAdapter
from dbt_common.contracts.constraints import ConstraintType
from dbt_common.contracts.metadata import CatalogTable, ColumnMetadata, TableMetadata

if TYPE_CHECKING:
    import agate

_log = AdapterLogger("Deltaic")


@contextmanager
def _warnings_logged() -> Iterator[None]:
    """For one thread at a time."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        yield
    for warning in caught:
        _log.warning(str(warning.message))


@dataclass
class DeltaicColumn(Column):
    """`dtype` is the whole type, as DuckDB spells it."""

    @property
    def data_type(self) -> str:
        return self.dtype

    def is_numeric(self) -> bool:
        return self.dtype.lower().startswith(("decimal", "numeric"))

    def is_integer(self) -> bool:
        return self.dtype.lower().removeprefix("u") in ("tinyint", "smallint", "integer", "bigint", "hugeint")


class DeltaicAdapter(SQLAdapter):
    ConnectionManager = DeltaicConnectionManager
    Column = DeltaicColumn
    connections: DeltaicConnectionManager

    CONSTRAINT_SUPPORT = {  # noqa: RUF012 - dbt declares it
        ConstraintType.check: ConstraintSupport.ENFORCED,
        ConstraintType.not_null: ConstraintSupport.ENFORCED,
        ConstraintType.unique: ConstraintSupport.ENFORCED,
        ConstraintType.primary_key: ConstraintSupport.ENFORCED,
        ConstraintType.foreign_key: ConstraintSupport.NOT_SUPPORTED,
    }
    _capabilities = CapabilityDict({Capability.GetCatalogForSingleRelation: CapabilitySupport(Support.Full)})

    @classmethod
    def date_function(cls) -> str:
        return "now()"

    @classmethod
    def convert_number_type(cls, agate_table: agate.Table, col_idx: int) -> str:
        values = agate_table.columns[col_idx].values_without_nulls()
        has_decimals = super().convert_number_type(agate_table, col_idx) != "integer"
        largest = max(map(abs, values), default=0)
        if has_decimals or largest >= 2**127:
            return "double"
        return "integer" if largest < 2**31 else "bigint" if largest < 2**63 else "hugeint"

    def valid_incremental_strategies(self) -> list[str]:
        return ["append", "delete+insert", "merge", "microbatch"]

    def get_catalog_for_single_relation(self, relation: BaseRelation) -> CatalogTable | None:
        rows = self.execute_macro("deltaic__get_catalog_for_single_relation", kwargs={"relation": relation})
        columns = list(rows)
        if not columns:
            return None
        database, schema, name, kind, comment = columns[0][:5]
        return CatalogTable(
            TableMetadata(kind, schema, name, database, comment),
            {
                row["column_name"]: ColumnMetadata(
                    row["column_type"], int(row["column_index"]), row["column_name"], row["column_comment"]
                )
                for row in columns
            },
            {},
        )

    @available
    def define(self, relation: BaseRelation, script: str) -> AdapterResponse:
        """Has `Store.define` run the script in the model's transaction. The response says what became of the model."""
        _log.debug(script)
        if not self.connections.get_thread_connection().transaction_open:
            self.connections.begin()  # type: ignore[no-untyped-call]
        with self.connections.exception_handler(script), self._handle.writing(), _warnings_logged():
            reports = self._handle.store.define(script)
        names = {str(relation.identifier).lower(), f"{relation.schema}.{relation.identifier}".lower()}
        own = [report for report in reports if report.name.lower() in names and report.outcome != "unchanged"]
        if not own:
            return AdapterResponse(_message="unchanged", code="unchanged", rows_affected=0)
        outcome, rows = own[0].outcome, sum(report.rows for report in own)
        return AdapterResponse(_message=f"{outcome} {rows}", code=outcome, rows_affected=rows)

    @available
    def read_source(self, relation: str) -> None:
        """Brings it up to date, as for any statement of a run that reads it."""
        statement = f"FROM {relation} LIMIT 0"
        with self.connections.exception_handler(statement), self._handle.writing(), _warnings_logged():
            self._handle.store.define(statement)

    @available
    def would_change(self, statement: str) -> bool:
        """Call it before the model's transaction has written."""
        with self.connections.exception_handler(statement), self._handle.turn:
            return any(report.outcome != "unchanged" for report in self._handle.store.define(statement, dry_run=True))

    @available
    def load_text(self, table: BaseRelation, rows: agate.Table) -> None:
        """Makes a temporary table of a seed's values as text, in the columns `c0`, `c1` and so on."""
        import pyarrow as pa

        texts: dict[str, Any] = {
            f"c{place}": pa.array([None if value is None else str(value) for value in column], pa.string())
            for place, column in enumerate(rows.columns)
        }
        statement = f"CREATE OR REPLACE TEMPORARY TABLE {table} AS FROM dbt_seed_rows"
        with self.connections.exception_handler(statement):
            self._handle.store.sql(statement, tables={"dbt_seed_rows": texts})

    @property
    def _handle(self) -> Handle:
        handle: Handle = self.connections.get_thread_connection().handle
        return handle
