"""The profile, and the connections of dbt's threads to its store."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from dbt.adapters.contracts.connection import AdapterResponse, Connection, ConnectionState, Credentials
from dbt.adapters.deltaic.handle import Handle
from dbt.adapters.exceptions.connection import FailedToConnectError
from dbt.adapters.sql.connections import SQLConnectionManager
from dbt_common.exceptions import DbtDatabaseError, DbtRuntimeError

import deltaic


@dataclass
class DeltaicCredentials(Credentials):
    database: str = "store"
    schema: str = "main"
    #: The store's folder.
    path: str = ".deltaic"
    #: How many seconds to wait for another process that is writing.
    timeout: float | None = None
    #: For each connection, as by `SET`.
    settings: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.database != "store":
            raise DbtRuntimeError(f"the database is always named store, not {self.database}; give its folder as path")

    @property
    def type(self) -> str:
        return "deltaic"

    @property
    def unique_field(self) -> str:
        return self.path

    def _connection_keys(self) -> tuple[str, ...]:
        return ("database", "schema", "path", "timeout")


class DeltaicConnectionManager(SQLConnectionManager):
    """dbt connects anew for each model. So the store stays open beside those connections, until dbt has finished."""

    TYPE = "deltaic"
    _stores: ClassVar[dict[Path, tuple[deltaic.Store, threading.Lock]]] = {}
    _opening = threading.Lock()

    @classmethod
    def open(cls, connection: Connection) -> Connection:
        if connection.state == ConnectionState.OPEN:
            return connection
        try:
            connection.handle = cls._connect(connection.credentials)
        except deltaic.Error as error:
            connection.handle, connection.state = None, ConnectionState.FAIL
            raise FailedToConnectError(str(error)) from error
        connection.state = ConnectionState.OPEN
        return connection

    @classmethod
    def _connect(cls, profile: DeltaicCredentials) -> Handle:
        folder = Path(profile.path).expanduser().resolve()
        with cls._opening:
            if folder not in cls._stores:
                cls._stores[folder] = deltaic.open(folder, timeout=profile.timeout), threading.Lock()
            store, turn = cls._stores[folder]
            own = store.connect()
        for name, value in profile.settings.items():
            own.sql("SET \"{}\" = '{}'".format(name.replace('"', '""'), str(value).replace("'", "''")))
        return Handle(own, turn)

    def cleanup_all(self) -> None:
        super().cleanup_all()
        with self._opening:
            while self._stores:
                store, _ = self._stores.popitem()[1]
                store.close()

    def cancel(self, connection: Connection) -> None:
        connection.handle.cancel()

    @contextmanager
    def exception_handler(self, sql: str) -> Iterator[None]:
        try:
            yield
        except deltaic.Error as error:
            # The other threads need not wait for a transaction that can only be rolled back.
            self.rollback_if_open()
            raise DbtDatabaseError(str(error)) from error

    @classmethod
    def get_response(cls, cursor: Any) -> AdapterResponse:
        return AdapterResponse(_message="OK")

    @classmethod
    def data_type_code_to_name(cls, type_code: int | str) -> str:
        return str(type_code)
