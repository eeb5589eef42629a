from hypothesis import given
from hypothesis import strategies as st

from trimtab.runtime import names


@given(st.text(max_size=200))
def test_any_text_becomes_a_label_that_then_stays_as_it_is(text):
    label = names.dns_label(text)
    assert names.is_dns_label(label)
    assert names.dns_label(label) == label


def test_texts_that_differ_only_in_what_is_cut_stay_different():
    assert names.shortened("a" * 70 + "x") != names.shortened("a" * 70 + "y")
    assert names.dns_label("a.b") != names.dns_label("a_b")


@given(st.text(), st.integers(4, 50))
def test_clipping_counts_bytes(text, limit):
    assert len(names.clipped(text, limit).encode()) <= limit


def test_the_digest_never_changes_since_pod_templates_hold_it():
    assert names.digest({"b": 1, "a": "é"}) == "aa58fba8483623be"
