"""Someone else's mutating webhook, which runs after ours."""

import base64
import contextlib
import http.server
import json
import threading
from datetime import UTC, datetime

from certs import rotation
from certs.tls import SwappableContext
from devcluster.processes import wait_for
from tests.support.objects import manifest, pod
from webhooks import registration


def injecting(cluster, sidecar):
    return patching(cluster, {"op": "add", "path": "/spec/containers/-", "value": sidecar}, sidecar["name"])


@contextlib.contextmanager
def patching(cluster, operation, sign):
    """`sign` is text that shows in a pod once the webhook is at work."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            patch = base64.b64encode(json.dumps([operation]).encode())
            review["response"] = {
                "uid": review["request"]["uid"],
                "allowed": True,
                "patchType": "JSONPatch",
                "patch": patch.decode(),
            }
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(review).encode())

    state, tls = rotation.first_state(["127.0.0.1"], datetime.now(UTC)), SwappableContext()
    tls.use(state.leaf)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = tls.listening.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        client = registration.Target("", url=f"https://127.0.0.1:{server.server_port}").client_config("/", state.bundle)
        hook = registration.webhook("mesh", client, "Fail", rules=[registration.rule("CREATE", "", ["pods"])])
        cluster.client.add(manifest("MutatingWebhookConfiguration", "mesh", webhooks=[hook]))
        try:
            wait_for(
                lambda: sign in cluster.client.create(pod(namespace="default"), dry_run=True).text,
                "injection",
            )
            yield
        finally:
            cluster.client.delete("MutatingWebhookConfiguration", "mesh")
            server.shutdown()
