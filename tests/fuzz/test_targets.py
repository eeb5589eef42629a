"""The fuzz targets, without atheris: on their seeds, and on one input for each kind of fault that they have had."""

import pytest

from tests.fuzz.targets import TARGETS
from trimtab.formats import spelling


@pytest.mark.parametrize("name", TARGETS)
def test_a_target_holds_for_its_seeds(name):
    assert TARGETS[name].seeds
    for seed in TARGETS[name].seeds:
        TARGETS[name].check(seed.encode())


@pytest.mark.parametrize(
    ("name", "text"),
    [
        pytest.param("parameter-value", "9" * 5000, id="more digits than int takes"),
        pytest.param("quantity", "9" * 1_000_000 + "!", id="digits that a pattern could split in many ways"),
        pytest.param("quantity", "9" * 1_000_000 + "Gi", id="more digits than a decimal takes"),
        pytest.param("parameter-value", "[" * 5000, id="deep JSON"),
        pytest.param("parameter-value", "1" + " " * 1_000_000 + "!", id="spaces before or after no unit"),
        pytest.param("manifest", "{apiVersion: v1, kind: A, a: 0x" + "f" * 5000 + "}", id="hex beyond 64 bits"),
        pytest.param("manifest", '{"apiVersion": "v1", "kind": "A", "a": ' + "7" * 30 + "}", id="JSON beyond 64 bits"),
        pytest.param("window", "TZ=" + "A/" * 1200 + "A * * * * *", id="a zone of many steps"),
        pytest.param(
            "validation",
            "{apiVersion: sonataflow.org/v1alpha08, kind: SonataFlow, metadata: {name: a}, spec: {podTemplate: a}}",
            id="a podTemplate that is no map",
        ),
    ],
)
def test_a_fault_stays_mended(name, text):
    TARGETS[name].check(text.encode())


def test_a_number_beyond_a_double_is_no_number():
    assert spelling.problem("8e999", {"type": "number", "multipleOf": 0.5, "x-unit": "quantity"}, "yaml") == (
        "is not a number"
    )


def test_a_huge_number_can_be_compared_with_a_fraction():
    assert not spelling.same("1e99", "1.5", {"type": "number"}, "postgresql")
