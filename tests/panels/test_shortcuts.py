"""Each shortcut gives what the long way would."""

from hypothesis import given
from hypothesis import strategies as st

from paneldeck.panels.base.diffs import Hunk, hunks
from paneldeck.panels.base.tokens import count, fits
from paneldeck.panels.sources.secrets.masking import Secrets


@given(
    st.lists(st.sampled_from([" ", "  ", "a", "The", "/", "\n", ";", "1", "é", "'s"])).map("".join), st.integers(1, 12)
)
def test_a_text_fits_exactly_when_its_count_does(text, tokens):
    assert fits(text, tokens) == (count(text) <= tokens)


@given(st.integers(0, 100), st.integers(0, 3), st.integers(1, 3), st.integers(0, 100))
def test_one_change_is_found_after_any_run_of_unchanged_lines(before, gone, new, after):
    old = list(range(before + gone + after))
    changed = [*old[:before], *[-1] * new, *old[before + gone :]]
    assert hunks(old, changed) == [Hunk(before, before + gone, before, before + new)]


def test_a_text_that_was_clean_is_masked_once_it_holds_a_secret(tmp_path):
    secrets, text = Secrets(tmp_path, b"salt"), "It printed otter-heron-42."
    assert secrets.mask(text) == text
    (tmp_path / ".env").write_text("API_TOKEN=otter-heron-42\n")
    secrets.learn_project()
    assert "otter" not in secrets.mask(text)
