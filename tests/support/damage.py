"""A fuzzer that stays close to valid input, and so gets past the first check."""

import copy

from hypothesis import strategies as st

_ODD = [
    None,
    "",
    "0",
    "-1",
    "1e999999",
    "1n",
    "100Ei",
    "Exists",
    "Always",
    "*",
    "a/b~c",
    "\n\x1b[2J",
    0,
    -1,
    2**70,
    1.5,
    True,
]
_VALUES = st.sampled_from([*_ODD, [], {}, [None], [{}], [""], {"": None}, {"cpu": "-5"}, {"cpu": 1e300}]) | st.text(
    max_size=8
)


def _places(value):
    for key, child in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(child, dict | list):
            yield from _places(child)


@st.composite
def damaged(draw, original):
    """A copy with a few fields replaced or removed."""
    value = copy.deepcopy(original)
    for _ in range(draw(st.integers(1, 3))):
        places = list(_places(value))
        parent, key = places[draw(st.integers(0, len(places) - 1))]
        if draw(st.integers(0, 4)):
            parent[key] = copy.deepcopy(draw(_VALUES))
        else:
            del parent[key]
    return value
