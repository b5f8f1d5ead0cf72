"""Functions in batches, in processes and on Ray, and folders on S3."""

import io
import os
import signal
import tarfile
import time
import warnings
import zipfile
from pathlib import Path

import boto3
import pytest
import ray
from moto.core import DEFAULT_ACCOUNT_ID
from moto.s3.models import s3_backends
from moto.server import ThreadedMotoServer

import deltaic

FILES = 40


@pytest.fixture(autouse=True)
def folder():
    Path("data").mkdir()
    for i in range(FILES):
        Path(f"data/{i}").write_text(str(i))


def save(store, function, **settings):
    """Returns the results, and the reason for each reject."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "t: .* (missing because|runs on every record)")
        saved = store.read_storage("data", delta=True).settings(**settings).map(n=function).save("t")
    rejects = dict(store.sql("SELECT position::INT, reason FROM rejects('t')").fetchall())
    return sorted(n for (n,) in saved.select("n").fetchall()), rejects


def all_but(*lost):
    return [i for i in range(FILES) if i not in lost]


def test_parallel_uses_that_many_processes(store):
    processes = set(save(store, lambda file: time.sleep(0.005) or os.getpid(), parallel=2)[0])
    assert len(processes) == 2 and os.getpid() not in processes


def test_batches_are_lists(store):
    def sizes(file: list[deltaic.File]) -> list[float]:
        return [len(file)] * len(file)

    assert save(store, sizes, batch_size=16) == ([8] * 8 + [16] * 32, {})
    assert store.sql("SELECT n FROM t").types == ["DOUBLE"]
    with pytest.raises(deltaic.QueryError, match="needs as many results"):
        save(store, lambda file: [], batch_size=4)


@pytest.mark.parametrize("batch_size", [None, 6])
def test_a_failure_or_a_death_costs_only_its_record(store, batch_size):
    def one(file):
        number = int(file.read_text())
        if number == 7:
            os.kill(os.getpid(), signal.SIGKILL)
        if number == 20:
            os._exit(3)
        if number == 30:
            store.sql("SELECT 1")
        return number + 0 // (number - 9)

    function = (lambda file: [one(each) for each in file]) if batch_size else one
    results, rejects = save(store, function, parallel=2, batch_size=batch_size)
    assert (results, sorted(rejects)) == (all_but(7, 9, 20, 30), [7, 9, 20, 30])
    assert "died: Killed (signal 9)" in rejects[7] and "died: exit status 3" in rejects[20]
    assert "ZeroDivisionError" in rejects[9] and "cannot use the store" in rejects[30]


def test_ray_gives_the_full_result_although_a_worker_is_killed(store, private_ray):
    here = Path.cwd()

    def number(file) -> int:
        if file.path == "17" and not (here / "killed").exists():
            (here / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return int(file.read_text())

    def doomed(file) -> int:
        if file.path == "3":
            os._exit(1)
        return int(file.path) + 0 // (int(file.path) - 4)

    def company(file) -> int:
        (here / "running" / file.path).touch()
        time.sleep(0.01)
        count = len(list((here / "running").iterdir()))
        (here / "running" / file.path).unlink()
        return count

    ray.init(address="local", num_cpus=2, include_dashboard=False, object_store_memory=80 << 20, log_to_driver=False)
    try:
        assert save(store, number, executor="ray") == (all_but(), {})
        assert (here / "killed").exists()
        results, rejects = save(store, doomed, executor="ray")
        assert results == all_but(3, 4) and "died 3 times" in rejects[3] and "ZeroDivisionError" in rejects[4]
        (here / "running").mkdir()
        assert save(store, company, executor="ray", parallel=1) == ([1] * FILES, {})
        with zipfile.ZipFile("a.zip", "w") as archive:
            archive.writestr("in/x", "text")
        store.read_storage("zip://in::a.zip", storage_options={"secret": "of another chain"}).count()
        chain = store.read_storage("zip://in", storage_options={"fo": str(here / "a.zip")}).settings(executor="ray")
        seen = chain.map(seen=lambda file: [file.read_text(), *deltaic._file.storage_options]).select("seen")
        assert seen.fetchall() == [(["text", "zip://in"],)]
    finally:
        ray.shutdown()


@pytest.fixture
def s3(monkeypatch):
    """A client and the fsspec options of an S3 server on loopback."""
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    url = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    client = boto3.client("s3", endpoint_url=url, aws_access_key_id="dummy", aws_secret_access_key="dummy-secret")
    yield client, {"endpoint_url": url, "key": "dummy", "secret": "dummy-secret"}
    server.stop()


def test_s3_is_listed_in_pages_and_compared_by_etag(store, s3, tmp_path):
    client, options = s3

    def run(uri="s3://bucket/in/", parallel=0):
        chain = store.read_storage(uri, storage_options=options, delta=True, delta_compare="file.etag")
        chain = chain.settings(parallel=parallel).map(text=lambda file: file.read_text() if file.size else "")
        saved = chain.save("t")
        return saved.counts["text"], dict(saved.filter("text <> ''").select("file.path", "text").fetchall())

    def put(key, body):
        return client.put_object(Bucket="bucket", Key=key, Body=body)["ETag"].strip('"')

    client.create_bucket(Bucket="bucket")
    for i in range(1100):  # more than a page; through HTTP this would take seconds
        s3_backends[DEFAULT_ACCOUNT_ID]["aws"].put_object("bucket", f"in/{i}", b"")
    for key, body in {"in/a": "1", "in/sub/": "", "in/sub/b": "2", "inside": "no"}.items():
        put(key, body)
    assert run() == ((1102, 0, 0), {"a": "1", "sub/b": "2"})
    etag = put("in/a", "9")
    put("in/sub/b", "2")
    client.delete_object(Bucket="bucket", Key="in/0")
    assert run(parallel=1) == ((1, 1100, 0), {"a": "9", "sub/b": "2"})
    assert store.sql("SELECT file.etag FROM t WHERE file.path = 'a'").fetchall() == [(etag,)]
    assert store.read_storage("s3://bucket/in/s*/*", storage_options=options).count() == 1
    for uri in ("s3://bucket/nothing/", "s3://no-bucket/in/"):
        with pytest.raises(deltaic.InputError, match="cannot list"):
            run(uri)
    assert store.read_dataset("t").count() == 1101
    assert not any(b"dummy-secret" in file.read_bytes() for file in (tmp_path / "store").glob("catalog*"))


def test_other_fsspec_addresses(store):
    import fsspec

    fsspec.filesystem("memory").pipe({"/box/a": b"1", "/box/sub/b": b"22"})
    chain = store.read_storage("memory://box").map(text=lambda file: file.read_text()).select("file.path", "text")
    assert sorted(chain.fetchall()) == [("a", "1"), ("sub/b", "22")]
    with pytest.raises(deltaic.InputError, match="cannot hold a password"):
        store.read_storage("memory://user:secret@box")


@pytest.mark.parametrize(("kind", "prefix"), [("tar", ""), ("tar", "./"), ("zip", "")])
def test_the_root_of_an_archive_is_listed_and_its_edits_are_seen(store, kind, prefix):
    def run(text, pattern=""):
        members = {f"{prefix}a.txt": text, f"{prefix}sub/b": b"b"}
        with tarfile.open("n.tar", "w") as tar, zipfile.ZipFile("n.zip", "w") as zipped:
            for name, content in members.items():
                member = tarfile.TarInfo(name)
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
                zipped.writestr(name, content)
        chain = store.read_storage(f"{kind}://{pattern}::n.{kind}", delta=True)
        saved = chain.map(text=lambda file: file.read_text()).save("t")
        return saved.counts["text"].done, dict(saved.select("file.path", "text").fetchall())

    assert run(b"old") == (2, {"a.txt": "old", "sub/b": "b"})
    assert run(b"new") == (1, {"a.txt": "new", "sub/b": "b"})
    assert run(b"new", "*.txt") == (0, {"a.txt": "new"})


@pytest.mark.parametrize("cache", ["simplecache", "filecache"])
def test_a_cache_gives_no_outdated_content(store, cache):
    import fsspec

    for text in ("old", "newer"):
        fsspec.filesystem("memory").pipe("/cached/a", text.encode())
        chain = store.read_storage(f"{cache}::memory://cached/", storage_options={"cache_storage": "c"}, delta=True)
        saved = chain.map(opened=lambda file: file.open("r").read(), read=lambda file: file.read_text()).save("t")
        assert saved.select("opened", "read").fetchall() == [(text, text)]


def test_each_chain_reads_with_its_own_storage_options(store):
    for name in "ab":
        with zipfile.ZipFile(f"{name}.zip", "w") as archive:
            archive.writestr("in/x", name)
    a, b = (store.read_storage("zip://in", storage_options={"fo": f"{name}.zip"}) for name in "ab")
    texts = [chain.map(text=lambda file: file.read_text()).select("text").fetchall() for chain in (a, b)]
    assert texts == [[("a",)], [("b",)]]
    with pytest.raises(deltaic.InputError, match="two sets of storage_options"):
        a.union(b).count()
