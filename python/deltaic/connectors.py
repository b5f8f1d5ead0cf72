"""Sources, sinks and object stores of your own. They move Arrow rows or bytes, and the engine does the rest.

Each class is made as `Class(uri, **options)`, with the options of `WITH (...)` that are not the engine's own, as text.
An exception fails the refresh of that one source or sink. A `ConnectionError` or `TimeoutError` is an outage, which
a job that follows waits out.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from deltaic import _core

if TYPE_CHECKING:
    import pyarrow as pa

__all__ = ["Change", "Connector", "Delivery", "ObjectStore", "Sink", "Source", "StoredObject", "register"]


@dataclass(frozen=True)
class Change:
    """What a source gives. It is committed whole, with its position, or not at all."""

    #: Any rows that a store can be handed, an iterator of such, or None.
    rows: Any
    #: Where the source is after this change. Never empty.
    position: str
    _: KW_ONLY
    #: The last column is no column of the source, but how often each row is added, or if negative taken away.
    weighted: bool = False
    #: These are all the rows, in place of those before, and their columns in place of those.
    whole: bool = False
    #: How many more records there are to read, if that is known.
    backlog: int = 0


class Source(ABC):
    #: It gives no retractions, and no whole change but the first, so it can feed continuous tables.
    only_appends: ClassVar[bool] = False

    @abstractmethod
    def schema(self) -> pa.Schema:
        """The columns that the source has now."""

    @abstractmethod
    def changes(self, position: str | None) -> Iterable[Change]:
        """Those after a position that it once gave, or from the beginning, up to the present end."""


@dataclass(frozen=True)
class Delivery:
    """One change of a sink's input. Retractions, and keys that are gone, come first."""

    #: A random name that lasts as long as the sink's definition.
    writer: str
    #: Greater than that of any earlier change. One that comes again has the same rows.
    number: int
    #: That of the change before it, or zero.
    after: int
    rows: pa.RecordBatchReader
    #: The last column is `_weight`.
    weighted: bool
    #: If the sink has the option `key`. The last column is then `_deleted`, and a later row replaces an earlier one.
    key: list[str]
    #: Columns on which the rows of the input are unique, if any are known.
    unique: list[str]
    #: For a sink that mirrors: these are all the rows, in place of any that it has.
    whole: bool


class Sink(ABC):
    """Making one must change nothing, since that is also done to check a statement."""

    #: It applies changes to a table, and can replace all its rows.
    mirrors: ClassVar[bool] = False

    def check(self, schema: pa.Schema) -> None:  # noqa: B027
        """Raises unless the destination can hold these columns."""

    def last_completed(self, writer: str) -> int | None:
        """The number of the last change that the destination has from this writer, or zero.

        A sink that cannot tell returns None, and may be given a change again. One that mirrors is also asked when
        there is no change to write.
        """
        return None

    @abstractmethod
    def write(self, delivery: Delivery) -> None:
        """Stores the change and its number, durably, and both or neither."""


class StoredObject(NamedTuple):
    uri: str
    size: int
    #: Another text whenever the bytes are others, such as an ETag.
    version: str


class ObjectStore(ABC):
    """Objects that are read and written whole. It is made with a URI alone, and called by several threads at once."""

    @abstractmethod
    def list(self, uri: str) -> Iterable[StoredObject] | None:
        """The object of this name, or else all below it at any depth. None if there is no such bucket or folder."""

    @abstractmethod
    def get(self, stored: StoredObject, file: str) -> StoredObject | None:
        """Writes all of one version into a local file, and returns which: this or a later one. None if it is gone."""

    @abstractmethod
    def put(self, file: str, uri: str) -> None:
        """Readers see the old object or the new one, and never a part."""

    @abstractmethod
    def remove(self, uri: str) -> None:
        """The object need not be there."""


@dataclass(frozen=True, kw_only=True)
class Connector:
    """What a name stands for. A package's entry point in the group `deltaic.connectors` names one."""

    source: type[Source] | None = None
    sink: type[Sink] | None = None
    objects: type[ObjectStore] | None = None
    #: What to install to get it. The default is the package of its entry point.
    package: str = ""


_registered: dict[str, Connector] = {}


def register(name: str, connector: Connector) -> None:
    """Makes `name://...` and `format = 'name'` mean this connector, in all stores of the process."""
    _registered[name.lower()] = connector
    _core.register_connector(
        name.lower(),
        connector.package,
        connector.source.only_appends if connector.source else None,
        connector.sink.mirrors if connector.sink else None,
        connector.objects is not None,
    )
