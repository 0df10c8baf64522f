from pathlib import PurePosixPath, PureWindowsPath

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from vidseg import EdgeSettings
from vidseg.core.hashing import compute_hash
from vidseg.storage.file_names import sanitize_file_name

NAME_STRATEGY = st.text(min_size=1, max_size=200) | st.text('./\\:" _~a#', min_size=1, max_size=4)


@pytest.mark.parametrize("name", ["bear", "left hand", "0", "Bär", "熊", "Note.001"])
def test_portable_name_is_unchanged(name):
    assert sanitize_file_name(name) == name


@pytest.mark.parametrize("name", ["../x", 'a"b', "..", "NUL", "con.txt", "a.", "a#", "%04d"])
def test_unsafe_name_is_sanitized(name):
    assert sanitize_file_name(name) != name


@given(NAME_STRATEGY, NAME_STRATEGY)
def test_sanitized_name_is_a_unique_portable_path_component(name, other_name):
    sanitized = sanitize_file_name(name)
    assert PurePosixPath(sanitized).parts == PureWindowsPath(sanitized).parts == (sanitized,)
    assert not set(sanitized) & set('<>:"|?*#%\0')
    assert sanitized == sanitized.strip(" .") and len(sanitized.encode()) < 120
    assert (sanitized == sanitize_file_name(other_name)) == (name == other_name)


def test_hash_is_equal_only_for_equivalent_inputs():
    assert compute_hash(EdgeSettings(grow=1), {2, 1}) == compute_hash(EdgeSettings(grow=1.0), {1, 2})
    inputs = [EdgeSettings(), EdgeSettings(grow=1), range(3), range(4), np.zeros((2, 3)), np.zeros((3, 2))]
    assert len({compute_hash(value) for value in inputs}) == len(inputs)
