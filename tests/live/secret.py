"""The certificate Secret, read and written behind the server's back."""

import base64

from certs import stored

SECRET = ("Secret", "kube-admit-tls", "kube-admit")


def state_of(cluster):
    secret = cluster.client.get(*SECRET)
    return secret and stored.decode({key: base64.b64decode(value) for key, value in secret["data"].items()})


def as_data(state):
    return {key: base64.b64encode(value).decode() for key, value in stored.encode(state).items()}
