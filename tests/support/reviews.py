"""AdmissionReviews, for tests that call the server as the API server would."""

import base64
import http.client
import json
import ssl

import jsonpatch


def review_of(value, old=None, **fields):
    group, _, version = value["apiVersion"].rpartition("/")
    request = {
        "uid": "0123-4567",
        "kind": {"group": group, "version": version, "kind": value["kind"]},
        "operation": "UPDATE" if old else "CREATE",
        "name": value["metadata"].get("name", ""),
        "namespace": value["metadata"].get("namespace", ""),
        "userInfo": {"username": "tester"},
        "object": value,
        "oldObject": old,
    }
    return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request | fields}


def connection_to(replica, cert_dir, client_pair=None):
    tls = ssl.create_default_context(cafile=cert_dir / "ca.crt")
    tls.verify_flags |= ssl.VERIFY_X509_STRICT
    if client_pair:
        tls.load_cert_chain(*client_pair)
    return http.client.HTTPSConnection("127.0.0.1", replica.port, context=tls, timeout=60)


def post(replica, cert_dir, path, body, **options):
    connection = connection_to(replica, cert_dir, **options)
    try:
        connection.request("POST", path, body if isinstance(body, bytes) else json.dumps(body))
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()


def patched_by(replica, cert_dir, value):
    response = json.loads(post(replica, cert_dir, "/mutate", review_of(value))[1])["response"]
    return jsonpatch.apply_patch(value, json.loads(base64.b64decode(response.get("patch", "W10="))))
