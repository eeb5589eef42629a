"""Reading what a dev engine says, with no Java. tests/engine has the same against the engine itself."""

import hashlib

import pytest

from trimtab.health.verdict import ExcerptLimit
from trimtab.workflows.engine import answers, leftovers
from trimtab.workflows.engine.answers import Answer, Reply
from trimtab.workflows.render.pod import DEV_ROOT

OLD, NEW, WARMING = Reply(200, "old"), Reply(200, "new"), Reply(503, "new")
BROKEN, OTHER, BY_CHANCE = (Reply(500, error=text) for text in ("no such state", "other", "SRCFG00014: required"))
SILENT = Reply(0, problem="forbidden")
NAMELESS = Answer("Unconfirmed", "its health report does not name them")


@pytest.mark.parametrize(
    ("replies", "answer"),
    [
        ([OLD, OLD, NEW, NEW], Answer("Loaded")),
        ([OLD] * 3, Answer("Pending")),
        ([WARMING, WARMING, NEW, NEW], Answer("Loaded")),
        ([WARMING] * 8, Answer("Loaded")),
        ([OLD, BROKEN, BROKEN], Answer("Refused", "no such state")),
        ([BROKEN, *[Reply(500)] * 5, BROKEN], Answer("Refused", "no such state")),
        ([OTHER, BROKEN, BROKEN], Answer("Refused", "no such state")),
        ([BROKEN, NEW, BY_CHANCE, NEW, NEW], Answer("Loaded")),
        ([BY_CHANCE, BY_CHANCE, Reply(500), BY_CHANCE, NEW, NEW], Answer("Loaded")),
        ([BY_CHANCE] * 8, Answer("Refused", BY_CHANCE.error)),
        ([BROKEN, OTHER] * 4, Answer("Refused", "other")),
        ([Reply(404)], NAMELESS),
        ([Reply(200, "")] * 3, NAMELESS),
        ([Reply(200, ""), NEW, NEW], Answer("Loaded")),
        ([SILENT] * 3, Answer("Unconfirmed", "forbidden")),
    ],
)
def test_a_verdict_comes_with_the_last_of_these_replies_and_no_sooner(replies, answer):
    found = [answers.conclusion(replies[: count + 1], "new") for count in range(len(replies))]
    assert found == [*[None] * (len(replies) - 1), answer]


@pytest.mark.parametrize(
    ("report", "files"),
    [
        ('{"checks": [], "trimtab": "abc"}', "abc"),
        ('{"checks": []}', ""),
        ('{"details": 1}', None),
        ("[]", None),
        ("", None),
    ],
)
def test_only_a_health_report_names_files(report, files):
    assert answers.loaded_files(report) == files


def test_the_root_cause_is_taken_from_the_page_and_told_without_noise():
    page = f"""<title>Error restarting Quarkus</title><pre>java.lang.RuntimeException: it failed
\tat a.B.c(B.java:1)
Caused by: org.kie.BadFlowException: &#x27;{DEV_ROOT}/..2030_01_01_12_00_00.123/app.sw.json&#x27; has errors:
  - no state &lt;Bye&gt;
\tat a.B.d(B.java:2)
\t... 9 more<pre>"""
    told = answers.excerpt(answers.refusal_in_page(page), ExcerptLimit(5, 200))
    assert told == "BadFlowException: 'app.sw.json' has errors: - no state <Bye>"
    assert answers.refusal_in_page("<pre>another program's page</pre>") == ""


def test_a_long_error_keeps_its_start_and_its_end():
    assert answers.excerpt("one two three four five", ExcerptLimit(3, 5)).split() == ["on...", "four", "five"]


@pytest.mark.parametrize(("goal", "error"), [("generate-code", "no file a.yaml"), ("dev", "")])
def test_a_failure_of_maven_is_a_refusal_only_if_code_could_not_be_generated(goal, error):
    log = f"[INFO] BUILD FAILURE\n[ERROR] Failed to execute goal a:b:1:{goal} (default) on project p: no file a.yaml\n"
    assert answers.refusal_in_log(log) == error


def test_a_crash_after_a_failed_start_is_told_by_the_cause_of_that():
    log = "Failed to start\nCaused by: bad size\n\tat a.B.c\nFailed to recover after failed start\nCaused by: other\n"
    assert answers.refusal_in_log(log) == "bad size"


@pytest.mark.parametrize(
    ("resources", "is_outdated"),
    [
        ({"specs/a.yaml": "föur"}, False),
        ({"specs/a.yaml": "fö"}, True),
        ({"specs/a.yaml": "fünf"}, True),
        ({"a.yaml": "other", "specs/a.yaml": "föur"}, False),
        ({"a.yaml": ""}, False),  # binary
        ({"b.yaml": "other"}, False),  # the copy may be of a URL
    ],
)
def test_a_copy_of_an_openapi_file_is_outdated_if_no_resource_of_its_name_is_the_same(resources, is_outdated):
    copies = {"a.yaml": hashlib.sha256("föur".encode()).hexdigest()}
    assert leftovers.outdated(copies, resources) == ({"a.yaml"} if is_outdated else set())
