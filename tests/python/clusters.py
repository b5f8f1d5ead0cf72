"""Where the tests put the shards of a store: in their own process, which is quick, or on three Ray nodes."""

import contextlib
import os
import tempfile
import weakref
from pathlib import Path
from unittest import mock

from deltaic import _core, _shards

#: With this, every test of shards runs on Ray.
ON_RAY = os.environ.get("DELTAIC_RAY") == "1"
# This keeps Ray on loopback, whatever its name says. Ray reads it when it is imported.
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"


@contextlib.contextmanager
def private_ray():
    """A Ray in here joins no other and reports to nobody. That file keeps it from the clouds' metadata services."""
    own = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ADDRESS": "local"}
    with tempfile.TemporaryDirectory() as home, mock.patch.dict(os.environ, own, HOME=home):
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        yield


class InProcess:
    """Stands in for `deltaic._shards.Actors`. Its hooks `before` and `after` end a shard by raising `LostError`."""

    newest = None

    def __init__(self, folders):
        self.shards, self.called, self.bytes = {}, [], 0
        self.before = self.after = lambda shard: None
        InProcess.newest = weakref.proxy(self)

    def start(self, common, calls):
        replies = []
        for number, request, parcels in calls:
            shard = self.shards.setdefault(number, _core.Shard())
            self.called.append(number)
            try:
                self.before(number)
                answer, sent = shard.handle(common, request, parcels)
                self.after(number)
            except _shards.LostError:
                del self.shards[number], shard
                raise
            self.bytes += len(request) + len(answer) + sum(map(len, sent))
            replies.append((answer, [parcel or None for parcel in sent]))
        return replies

    def wait(self, replies):
        return replies


class RayNodes:
    """A head node that runs no shard, and three nodes that do, all on loopback."""

    def __init__(self):
        from ray.cluster_utils import Cluster

        # A dead node is otherwise noticed only after many seconds.
        checks = {"health_check_initial_delay_ms": 1000, "health_check_period_ms": 500}
        self.cluster = Cluster()
        self._add(num_cpus=0, include_dashboard=False, _system_config=checks)
        self.nodes = [self._add(num_cpus=1) for _ in range(3)]
        self.address = self.cluster.address

    def _add(self, **options):
        return self.cluster.add_node(node_ip_address="127.0.0.1", object_store_memory=200 << 20, **options)

    def replace(self, number):
        """Kills a node with all its processes, and starts another."""
        self.cluster.remove_node(self.nodes[number], allow_graceful=False)
        self.nodes[number] = self._add(num_cpus=1)

    def join(self):
        import ray

        ray.init(address=self.address, log_to_driver=False, logging_level="ERROR")


@contextlib.contextmanager
def ray_nodes():
    import ray

    with private_ray():
        nodes = RayNodes()
        try:
            yield nodes
        finally:
            ray.shutdown()
            nodes.cluster.shutdown()
