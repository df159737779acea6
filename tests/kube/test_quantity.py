import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from webhooks.kube.quantity import QuantityError, canonical, describe, milli, spell


@pytest.mark.parametrize(
    ("text", "thousandths"),
    [
        ("1.5Gi", 1536 * 2**20 * 1000),
        ("524288e3", 524_288_000_000),
        ("1E", 10**21),
        ("1E3", 10**6),
        ("1n", 1),
        ("1.0001", 1001),
        (0.1, 100),
        (None, 0),
        ("100Ei", (2**63 - 1) * 1000),
        ("1e2000000000", 10**1003),
        ("1e-2000000000", 1),
    ],
)
def test_values_are_exact(text, thousandths):
    assert milli(text) == thousandths


@pytest.mark.parametrize(
    ("text", "hint"), [("1GB", "'1Gi'"), ("512mi", "'512Mi'"), ("1e" + "9" * 30, "such as"), ("٣", "such as")]
)
def test_a_refusal_suggests_a_spelling(text, hint):
    with pytest.raises(QuantityError, match=hint):
        milli(text)


@pytest.mark.parametrize(
    ("resource", "written", "shown"),
    [
        ("cpu", "9.25", "9250m"),
        ("cpu", "8000m", "8"),
        ("memory", "32768Mi", "32Gi"),
        ("memory", "16263984Ki", "~15.51Gi"),
    ],
)
def test_messages_use_the_units_that_people_write(resource, written, shown):
    assert describe(resource, milli(written)) == shown


@given(st.text("0123456789.+-eEinumkKMGTP _x", max_size=30) | st.text() | st.integers() | st.floats())
@example(1.152921504606847e36)
def test_any_input_is_read_or_refused_and_its_spellings_keep_its_value(quantity):
    try:
        value = milli(quantity)
    except QuantityError:
        return
    assert milli(canonical(quantity)) == value
    assert milli(spell("cpu", value)) == value
    assert len(describe("memory", value)) <= 24
