"""Telling people: once, and whatever a target does."""

import json
import shlex
from datetime import UTC, datetime, timedelta

import pytest
from prometheus_client import REGISTRY

from tests.support import backups, build
from tests.support.component import TEXT, request
from tests.support.guarded import Guarded, change
from tests.support.inbox import TOKEN, listening
from tests.support.programs import killed_after, logged, operating, start, trimtab, within
from tests.support.space import eventually
from trimtab import features
from trimtab.changes import news
from trimtab.changes.api import CHANGE, ChangeStatus
from trimtab.changes.history import timeline
from trimtab.kube import objects
from trimtab.kubeblocks.api import REQUEST
from trimtab.runtime import marks, status
from trimtab.runtime.notifications import outbox

GUARDS = features.pick("guards")


@pytest.fixture
async def inbox(idle):
    async with listening(idle) as opened:
        await opened.name("chat")
        yield opened


async def refuse(space, name):
    await space.create(change(name), CHANGE)
    return await space.reaches("Refused", name, kind=CHANGE)


async def next_second():
    """A status has whole seconds, so only then is all that has happened in the past."""
    began = datetime.now(UTC).replace(microsecond=0)

    async def has_come():
        return datetime.now(UTC) >= began + timedelta(seconds=1)

    await eventually(has_come)


async def assert_nothing_else_is_told(space, inbox, name):
    await refuse(space, name)
    assert (await inbox.next())[0].startswith(f"Change/{name} ")


async def test_each_turn_of_a_change_is_told_once_with_a_command_that_works(idle, inbox):
    def notifying():
        return operating(idle, chosen=GUARDS, notify_secret=inbox.secret, leader_election=True)

    async with notifying():
        app = await Guarded.start(idle, approval="Always")
        await app.reaches("Ready")
        await idle.create(change("asked", set=[{"file": app.file, "name": "password", "value": "hunter22"}]), CHANGE)
        title, body = await inbox.next()
        assert title == f"Change/asked of StatefulSet/app in {idle.name} waits for approval"
        assert ("password" in body, "approval of every change" in body, "hunter22" in body) == (True, True, False)
        command = shlex.split(body.rpartition("Run: trimtab")[2])
        assert (await trimtab(*command, "--kubeconfig", idle.cluster.kubeconfig)).code == 0
        await idle.until(CHANGE, lambda obj: obj["status"]["phase"] == "Trying", "asked")  # no pod ever comes
        await idle.edit(CHANGE, {"spec": {"cancel": True}}, "asked")
        title, body = await inbox.next()
        assert (title.endswith("was rolled back"), "the request was cancelled" in body) == (True, True)
        assert body.endswith(f"Run: trimtab why change/asked -n {idle.name}")

        await idle.create(change("waiting", level="5"), CHANGE)
        assert (await inbox.next())[0].startswith("Change/waiting ")
        await app.edit_text(TEXT.replace("1", "2"))
        title, _ = await inbox.next()
        assert title.endswith("waits for approval")
        edit = title.split()[0].removeprefix("Change/")
        await idle.delete(CHANGE, edit)  # it is made again, without the annotation
        await idle.reaches("AwaitingApproval", edit, kind=CHANGE)
        await assert_nothing_else_is_told(idle, inbox, "first")
        saved = await backups.backup(idle)

    for obj in saved:
        await idle.delete(next(kind for kind in backups.every_kind() if objects.is_of(obj, kind)), objects.name(obj))
    await next_second()
    async with notifying():
        await backups.restore(idle, saved)
        for name in ("waiting", edit):
            await idle.reaches("AwaitingApproval", name, kind=CHANGE)
        await assert_nothing_else_is_told(idle, inbox, "restored")


async def test_switching_on_sends_no_backlog_and_an_edit_of_the_secret_counts_at_once(idle, inbox):
    async with operating(idle, chosen=GUARDS):
        await refuse(idle, "old")
    await next_second()
    async with operating(idle, chosen=features.pick("reconfigure"), notify_secret=inbox.secret):
        assert marks.NOTIFIED not in objects.annotations(await idle.settle("old", CHANGE))
        await assert_nothing_else_is_told(idle, inbox, "new")

        await inbox.name("pager")
        await idle.create(request("upstream", {"level": "2"}), REQUEST)  # it gets no Change
        title, body = await inbox.next("pager")
        assert (title, "no Configuration" in body) == (f"OpsRequest/upstream in {idle.name} was refused", True)


async def test_bad_targets_hold_up_nothing_and_their_urls_never_show(idle, inbox):
    await inbox.name("chat", "hanging", "broken", typo=f"jsno://127.0.0.1/{TOKEN}")
    command = ("run", "--controllers=guards", "--notify-secret", "/".join(inbox.secret), *within(idle))
    async with killed_after(await start(*command)) as operator:
        await logged(operator, "leading")
        await assert_nothing_else_is_told(idle, inbox, "first")
        await inbox.next("hanging")
        failures = [json.loads(await logged(operator, "cannot notify")) for _ in range(2)]
        assert {each["target"]: each["problem"] for each in failures} == {
            "broken": "it refused the message, or did not answer",
            "typo": "Apprise does not accept its URL",
        }
        await inbox.name("chat", "hanging")
        await assert_nothing_else_is_told(idle, inbox, "second")
        operator.terminate()
        rest = (await operator.communicate())[1].decode()
        assert (operator.returncode, rest.count('"target": "hanging"')) == (0, 2)
        assert TOKEN not in f"{failures}{rest}"
    wrong = await trimtab("run", f"--notify-secret=json://127.0.0.1/{TOKEN}")
    assert (wrong.code, "NAMESPACE/NAME" in wrong.err, TOKEN in wrong.err) == (2, True, False)


async def test_a_message_that_takes_too_long_is_given_up_and_the_next_is_tried(idle, inbox, monkeypatch):
    def failed():
        return REGISTRY.get_sample_value("trimtab_notifications_total", {"target": idle.name, "result": "failed"})

    async def have_both_failed():
        return failed() == 2

    monkeypatch.setattr(outbox, "PATIENCE", 0.05)
    box = outbox.Outbox()
    for title in ("one", "two"):
        box.post(idle.name, inbox.url("hanging"), (title, "words"))
    await eventually(have_both_failed)
    await box.close()


@pytest.mark.parametrize("phase", ["Refused", "RolledBack", "Failed", "Succeeded", "Superseded", "RollingBack"])
def test_an_edit_that_ends_badly_is_news_as_of_its_end_and_without_the_programs_output(phase):
    now = datetime(2026, 1, 2, tzinfo=UTC)
    shown = ChangeStatus(phase=phase, origin="Edit", by="helm", summary="port: 1 -> 2", ended_at=now - timedelta(1))
    spec = {"workloadRef": {"kind": "Deployment", "name": "web"}}
    obj = build.manifest(CHANGE, "web-2", {"namespace": "shop", "generation": 1}, spec=spec)
    obj["status"] = status.after(obj, timeline.outcome(timeline.Entry("web-2", shown, "it crashed", "output")), now)
    told = news.of(obj)
    assert bool(told) == (phase in ("Refused", "RolledBack", "Failed"))
    if told:
        assert (told.at, told.command) == (shown.ended_at, "trimtab why deployment/web -n shop")
        assert told.cause == "Change: port: 1 -> 2\nBy: helm\nCause: it crashed"
