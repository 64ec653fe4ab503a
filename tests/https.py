"""A local https server, with a certificate of its own, for tests of downloads."""

import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import NamedTuple

import trustme


class Reply(NamedTuple):
    body: bytes = b""
    status: int = 200
    headers: dict | None = None
    """By default, the true Content-Length."""


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        body, status, headers = self.server.replies.get(self.path, Reply(status=404))
        if status:  # otherwise, it hangs up
            self.send_response(status)
            for header in ({"Content-Length": len(body)} if headers is None else headers).items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def serving(folder, monkeypatch):
    """Gives a trusted server with an `address`, `replies` by path, and the `requests` so far."""
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(folder / "authority.pem")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(folder / "authority.pem"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("BLOBGRAPH_CACHE_DIR", str(folder / "cache"))
    with HTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.address = f"https://127.0.0.1:{server.server_port}"
        server.replies, server.requests = {}, []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
