"""The dbt adapter of Deltaic. Its macros are in `dbt.include.deltaic`."""

from dbt.adapters.base.plugin import AdapterPlugin
from dbt.adapters.deltaic.adapter import DeltaicAdapter
from dbt.adapters.deltaic.connections import DeltaicCredentials
from dbt.include.deltaic import PACKAGE_PATH

Plugin = AdapterPlugin(
    adapter=DeltaicAdapter,  # type: ignore[arg-type]
    credentials=DeltaicCredentials,
    include_path=PACKAGE_PATH,
)
