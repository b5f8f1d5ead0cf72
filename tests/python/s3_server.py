"""A real MinIO on loopback, for tests and benchmarks. It is installed once, from conda-forge."""

import fcntl
import http.client
import http.server
import itertools
import os
import shutil
import socket
import subprocess
import threading
import time
from pathlib import Path

import boto3

KEY, SECRET = "testkey", "a-secret-for-tests"


def program():
    """None if it is missing, and so is micromamba."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "deltaic"
    installed = cache / "minio" / "bin" / "minio"
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "minio.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not installed.exists() and shutil.which("micromamba"):
            create = ["micromamba", "create", "--quiet", "--yes", "--prefix", cache / "minio", "-c", "conda-forge"]
            subprocess.run([*create, "minio-server=2025.01.20"], check=True)
    return installed if installed.exists() else shutil.which("minio")


def environment(port):
    """Points every S3 client at a port of this machine, and keeps it from looking for credentials elsewhere."""
    return {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_REGION": "us-east-1",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ALLOW_HTTP": "true",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }


class Minio:
    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as bound:
            self.port = bound.getsockname()[1]
        settings = {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET}
        settings |= dict.fromkeys(["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"], "off")
        where = [Path(folder) / "data", "--address", f"127.0.0.1:{self.port}", "--certs-dir", Path(folder) / "certs"]
        self._process = subprocess.Popen([program(), "server", *where, "--quiet"], env=os.environ | settings)
        self._numbers = itertools.count()
        self.client = boto3.client(
            "s3",
            endpoint_url=f"http://127.0.0.1:{self.port}",
            aws_access_key_id=KEY,
            aws_secret_access_key=SECRET,
            region_name="us-east-1",
        )
        deadline = time.monotonic() + 60
        while not self._is_ready():
            assert self._process.poll() is None and time.monotonic() < deadline, "MinIO did not start"
            time.sleep(0.05)

    def _is_ready(self):
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        try:
            connection.request("GET", "/minio/health/cluster")
            return connection.getresponse().status == 200
        except ConnectionError:
            return False
        finally:
            connection.close()

    def bucket(self):
        return Bucket(self.client, f"bucket-{next(self._numbers)}")

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._process.kill()
        self._process.wait()


class Bucket:
    def __init__(self, client, name):
        self.client, self.name, self.uri = client, name, f"s3://{name}"
        client.create_bucket(Bucket=name)

    def put(self, key, body):
        self.client.put_object(Bucket=self.name, Key=key, Body=body)

    def get(self, key):
        return self.client.get_object(Bucket=self.name, Key=key)["Body"].read()

    def remove(self, key):
        self.client.delete_object(Bucket=self.name, Key=key)

    def keys(self, prefix=""):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.name, Prefix=prefix)
        return [entry["Key"] for page in pages for entry in page.get("Contents", [])]


class Relay(http.server.ThreadingHTTPServer):
    """Passes requests on to MinIO and notes them. `meddle(method, path, send)` may answer in its place."""

    SLOW_DOWN = 503, [], b"<Error><Code>SlowDown</Code><Message>Please reduce your request rate.</Message></Error>"

    def __init__(self, minio):
        super().__init__(("127.0.0.1", 0), _Relayed)
        self.target, self.port = minio.port, self.server_address[1]
        self.reset()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def reset(self):
        self.requests = []
        self.meddle = lambda method, path, send: send()

    def fetched(self):
        """The keys that were read since the last call."""
        requests, self.requests = self.requests, []
        return sorted(path.split("/", 2)[2] for method, path in requests if method == "GET" and "?" not in path)

    def handle_error(self, request, client_address):
        """Clients are killed on purpose."""

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


class _Relayed(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))

        def send():
            connection = http.client.HTTPConnection("127.0.0.1", self.server.target)
            connection.request(self.command, self.path, body, dict(self.headers))
            with connection.getresponse() as answer:
                return answer.status, answer.getheaders(), answer.read()

        self.server.requests.append((self.command, self.path))
        status, headers, content = self.server.meddle(self.command, self.path, send)
        self.send_response_only(status)
        headers = {name.title(): value for name, value in headers if name.lower() != "transfer-encoding"}
        for name, value in ({"Content-Length": len(content)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay  # noqa: N815
