import pytest

from tests.faults.soak import Soak


@pytest.mark.parametrize(
    ("memory", "is_flat"),
    [
        (lambda minute: min(60 + 10 * minute, 90), True),
        (lambda minute: 90 + 40 * (17 < minute < 18), True),
        (lambda minute: 90 + 0.25 * minute, False),
    ],
    ids=["warming up", "a passing peak", "a slow leak"],
)
def test_memory_is_judged_by_its_trend(memory, is_flat):
    assert Soak([memory(sample / 12) for sample in range(240)]).has_passed is is_flat
