import shutil
import subprocess

import pytest
from hypothesis import HealthCheck, Phase, settings

import deltaic
import postgres_tables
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
