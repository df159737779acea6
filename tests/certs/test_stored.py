from datetime import UTC, datetime

import pytest

from certs import rotation, stored
from certs.issuing import CertificateError

NOW = datetime(2030, 1, 1, tzinfo=UTC)
OLD, NEW = (rotation.first_state(["localhost"], NOW) for _ in range(2))
# Format 1, spelled out. Users' Secrets look like this, so it must open unedited for good.
FORMAT_1 = {
    "tls.crt": OLD.leaf.certificate_pem,
    "tls.key": OLD.leaf.key_pem,
    "ca.crt": NEW.authority.certificate_pem + OLD.authority.certificate_pem,
    "ca.key": NEW.authority.key_pem,
    "state.json": b'{"version":1,"stage":"trust-both","since":"2030-01-01T00:00:00Z","settleSeconds":45.0}',
}


def test_a_stored_secret_opens_whole():
    state = stored.decode(FORMAT_1)
    assert state == rotation.State(NEW.authority, OLD.leaf, OLD.bundle, rotation.Stage.TRUST_BOTH, NOW, 45)
    assert stored.decode(stored.encode(state)) == state


@pytest.mark.parametrize("entry", FORMAT_1)
@pytest.mark.parametrize("damage", [None, b"", b"\xff{", NEW.leaf.key_pem, NEW.leaf.certificate_pem], ids=range(5))
def test_damage_is_noticed_and_no_key_is_quoted(entry, damage):
    entries = {key: value for key, value in (FORMAT_1 | {entry: damage}).items() if value is not None}
    with pytest.raises(CertificateError) as refusal:
        stored.decode(entries)
    assert "BEGIN" not in str(refusal.value)
    assert "PRIVATE" not in repr(OLD)
