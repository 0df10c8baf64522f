"""A Hypothesis strategy for documents that differ from a valid one in a single value."""

import copy

from hypothesis import strategies as st

SCALARS = (
    st.booleans()
    | st.integers(-(2**63), 2**63 - 1)
    | st.floats()
    | st.text(max_size=6)
    | st.sampled_from([0, 1, "", "1", "-x", "~nobody", "../x", "a\0b", "a\\b", "x" * 300])
)


def create_value_strategy(scalars):
    return st.recursive(
        scalars,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=2),
        max_leaves=4,
    )


JSON_VALUES = create_value_strategy(SCALARS | st.none())
TOML_VALUES = create_value_strategy(SCALARS)


def _iterate_positions(value):
    """Yield (container, key) for every value nested in `value`."""
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from _iterate_positions(value[key])


@st.composite
def mutate_document(draw, document, replacements=JSON_VALUES):
    """Return a copy of `document` with one value, at any depth, replaced or deleted."""
    document = copy.deepcopy(document)
    positions = list(_iterate_positions(document))
    parent, key = positions[draw(st.integers(0, len(positions) - 1))]
    if draw(st.integers(0, 4)):
        parent[key] = draw(replacements)
    else:
        del parent[key]
    return document
