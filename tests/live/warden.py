"""A proxy in front of the API server that refuses webhooks on nodes, as GKE Autopilot does."""

import http.client
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Handler(BaseHTTPRequestHandler):
    def _pass_on(self):
        warden, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if "webhookconfigurations" in self.path and b'"nodes"' in body:
            warden.refusals += 1
            self.send_response(400)
            self.end_headers()
            self.wfile.write(json.dumps({"kind": "Status", "message": "no webhook may be on nodes"}).encode())
            return
        upstream = http.client.HTTPSConnection("127.0.0.1", warden.upstream_port, context=warden.trust, timeout=60)
        upstream.request(self.command, self.path, body, dict(self.headers))
        answer = upstream.getresponse()
        self.send_response(answer.status)
        for warning in answer.headers.get_all("Warning", ()):
            self.send_header("Warning", warning)
        self.end_headers()
        while chunk := answer.read1():
            self.wfile.write(chunk)

    do_GET = do_POST = do_PATCH = do_DELETE = _pass_on

    def log_message(self, *_):
        pass


class Warden(ThreadingHTTPServer):
    def __init__(self, plane):
        super().__init__(("127.0.0.1", 0), _Handler)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(plane.home / "pki/tls.crt", plane.home / "pki/tls.key")
        self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.trust, self.upstream_port = ssl.create_default_context(cafile=plane.home / "pki/ca.crt"), plane.port
        self.kubeconfig, self.refusals = plane.write_kubeconfig("warden", port=self.server_port), 0
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A replica that is stopped cuts its watches."""
