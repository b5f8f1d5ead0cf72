"""`deltaic serve` beside a test."""

import http.client
import re
import socket
import subprocess
import threading
from contextlib import closing, suppress
from urllib.parse import parse_qs, urlsplit

import psycopg

from jobs import Job


class Server(Job):
    def __init__(self, store, *flags, port=0):
        super().__init__("serve", "--store", str(store), "--port", str(port), *flags)
        self.address = self.wait_for(lambda: re.findall(r"https?://\S+(?=\n)", self.output))[0]
        self.port = urlsplit(self.address).port
        #: The one that it has made, if it was given none.
        self.token = parse_qs(urlsplit(self.address).query).get("token", [""])[0]

    def get(self, path, method="GET", **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        connection.request(method, path, headers={"Authorization": f"Bearer {self.token}", **headers})
        response = connection.getresponse()
        return response.status, response.read().decode(errors="replace")


class Relay:
    """Stands between a mirror and its server. It counts bytes, and can hold an answer back part of the way."""

    def __init__(self, port):
        self.port, self.bytes, self.limit = port, 0, None
        self.is_holding, self.released = threading.Event(), threading.Event()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def hold_after(self, count):
        self.is_holding.clear(), self.released.clear()
        self.bytes, self.limit = 0, count

    def cut(self):
        self.limit = None
        self.released.set()

    def _accept(self):
        while True:
            client, _ = self._listener.accept()
            threading.Thread(target=self._pass_on, args=[client], daemon=True).start()

    def _pass_on(self, client):
        with suppress(OSError), client, socket.create_connection(("127.0.0.1", self.port)) as server:
            request, answered = client.recv(65536), 0
            server.sendall(request)
            self.bytes += len(request)
            while piece := server.recv(65536):
                self.bytes += len(piece)
                answered += len(piece)
                client.sendall(piece)
                if self.limit and answered > self.limit:
                    self.is_holding.set()
                    self.released.wait()
                    return


class SqlServer(Server):
    """One that takes SQL. It is the writer, unless `write` is false."""

    TOKEN = "the-token-of-the-tests"

    def __init__(self, store, *flags, write=True, sql_port=0):
        flags = ("--token", self.TOKEN, "--sql-port", str(sql_port), *flags, *(["--write"] if write else []))
        super().__init__(store, *flags)
        self.token = self.TOKEN
        self.sql_port = urlsplit(self.wait_for(lambda: re.findall(r"postgresql://\S+\n", self.output))[0]).port

    def uri(self, user="owner", password=TOKEN):
        return f"postgresql://{user}:{password}@127.0.0.1:{self.sql_port}/store"

    def connect(self, autocommit=True, **settings):
        return psycopg.connect(self.uri(), autocommit=autocommit, **settings)


def psql(uri, *commands, stdin=None):
    words = [word for command in commands for word in ("-c", command)]
    done = subprocess.run(["psql", "-Xq", "-v", "ON_ERROR_STOP=1", uri, *words], input=stdin, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


def events(port, path, **headers):
    """The server-sent events of a path, each with its fields. The first, which is empty, says that it has begun."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    connection.request("GET", path, headers=headers)
    with closing(connection), connection.getresponse() as response:
        assert response.status == 200, response.read()
        yield {}
        fields = {}
        for line in response:
            name, _, value = line.decode().rstrip("\n").partition(":")
            if name:
                fields[name] = fields.get(name, "") + value.removeprefix(" ")
            elif "data" in fields and not value:
                yield fields
                fields = {}
