"""`deltaic serve` beside a test."""

import http.client
import socket
import threading
from contextlib import suppress
from urllib.parse import parse_qs, urlsplit

from jobs import Job


class Server(Job):
    def __init__(self, store, *flags, port=0):
        super().__init__("serve", "--store", str(store), "--port", str(port), *flags)
        self.address = self.wait_for(lambda: self.output.endswith("\n") and self.output.split()[-1])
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
