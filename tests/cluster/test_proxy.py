import pytest
from yarl import URL

from webhooks.cluster.client.proxy import from_environment


@pytest.mark.parametrize(
    ("host", "no_proxy", "is_proxied"),
    [
        ("192.0.2.7", "", True),
        ("192.0.2.7", "example.com, 192.0.2.0/24", False),
        ("192.0.2.7", "192.0.2.128/25", True),
        ("192.0.2.7:6443", "192.0.2.7:6443", False),
        ("192.0.2.7:6443", "192.0.2.7:443", True),
        ("[2001:db8::1]", "2001:db8::/32", False),
        ("api.example.com", "Example.com", False),
        ("example.com", ".example.com", True),
        ("notexample.com", "example.com", True),
        ("api.example.com", "*", False),
        ("127.0.0.1", "", False),
    ],
)
def test_no_proxy_is_read_as_go_reads_it(host, no_proxy, is_proxied):
    chosen = from_environment(URL(f"https://{host}"), {"https_proxy": "proxy.example.com:3128", "NO_PROXY": no_proxy})
    assert chosen == ("http://proxy.example.com:3128" if is_proxied else None)
