"""What keeps the benchmarks' comparisons fair. The timings themselves are not tests."""

import json
import re

import pytest

from benchmarks.baselines import children
from benchmarks.findings import Row, at_least, at_most, under
from tests.support import build
from trimtab.runtime.apply import converge
from trimtab.workloads.render import render
from trimtab.workloads.workload import Workload


def test_the_baselines_write_the_children_that_trimtab_does():
    def without_digests(manifests):
        return re.sub(r"\b[0-9a-f]{10,16}\b", "", json.dumps(manifests, sort_keys=True, indent=1))

    owner = build.workload()
    owner["metadata"] |= {"namespace": "bench", "uid": "uid", "generation": 1}
    ours = [converge.as_child(manifest, owner) for manifest in render(Workload.of(owner)).manifests]
    assert without_digests(children.render(owner)) == without_digests(ours)


@pytest.mark.parametrize(
    ("row", "is_met"),
    [
        (Row("", "s", [1, 2, 90], at_most(1), "theirs", [2, 2, 2]), True),
        (Row("", "s", [2], under(1), "theirs", [2]), False),
        (Row("", "s", [4], at_least(15), "theirs", [59]), False),
        (Row("", "s", [4], at_least(15), "theirs", [60]), True),
        (Row("", "", [0, 0, 1], at_most(0), worst=True), False),
    ],
)
def test_a_target_is_judged_by_the_medians_or_the_worst_run(row, is_met):
    assert row.is_met is is_met
