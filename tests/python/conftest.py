import shutil
import subprocess

import pytest
from hypothesis import HealthCheck, Phase, settings

import clusters
import deltaic
import postgres_tables
import s3_server
from oracle import Twin

# Each example opens a store, so shrinking a failure would take minutes.
settings.register_profile(
    "deltaic",
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("deltaic")


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Every test starts in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("DELTAIC_STORE", raising=False)


@pytest.fixture
def store(tmp_path):
    with deltaic.open(tmp_path / "store") as opened:
        yield opened


@pytest.fixture
def twin(tmp_path):
    both = Twin(tmp_path / "store")
    yield both
    both.store.close()


@pytest.fixture(scope="session")
def joined_ray():
    with clusters.ray_nodes() as nodes:
        nodes.join()
        yield nodes


@pytest.fixture
def private_ray():
    with clusters.private_ray():
        yield


@pytest.fixture
def in_process(monkeypatch):
    """Keeps shards in this process. Its `newest` has those of the store that was opened last."""
    monkeypatch.setattr("deltaic._shards.Actors", clusters.InProcess)
    return clusters.InProcess


@pytest.fixture
def cluster(request):
    request.getfixturevalue("joined_ray" if clusters.ON_RAY else "in_process")


@pytest.fixture
def sharded(tmp_path, cluster):
    both = Twin(tmp_path / "store", shards=4)
    yield both
    both.store.close()


@pytest.fixture
def cli():
    """Runs the command, and checks its exit status."""
    program = shutil.which("deltaic")
    assert program, "the deltaic command is not on PATH; run the tests with `make test`"

    def run(*args, status=0, stdin=""):
        done = subprocess.run([program, *args], input=stdin, capture_output=True, text=True, timeout=120)
        assert done.returncode == status, done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def logical_postgres():
    with postgres_tables.start_server() as server:
        postgres_tables.add_odd_role(server)
        yield server


@pytest.fixture
def pg(logical_postgres):
    """An empty database for PostgreSQL sources and sinks."""
    database = postgres_tables.Database(logical_postgres)
    yield database
    database.close()


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    if not s3_server.program():
        pytest.skip("S3 is tested with MinIO; install that, or micromamba to fetch it")
    with s3_server.Minio(tmp_path_factory.mktemp("minio")) as server:
        yield server


@pytest.fixture
def bucket(minio, monkeypatch):
    """An empty bucket, at which the environment points every S3 client."""
    import s3fs

    for name, value in s3_server.environment(minio.port).items():
        monkeypatch.setenv(name, value)
    # A client keeps the address that it was made with.
    s3fs.S3FileSystem.clear_instance_cache()
    yield minio.bucket()
    s3fs.S3FileSystem.clear_instance_cache()


@pytest.fixture
def relay(minio, bucket, monkeypatch):
    """Stands between Deltaic and that bucket."""
    with s3_server.Relay(minio) as between:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{between.port}")
        yield between
