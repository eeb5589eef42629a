"""PostgreSQL with streaming standbys, default settings and default probes, while a client writes."""

import re

import pytest

from tests.support.databases import Writer, postgres
from tests.support.programs import trimtab, within
from tests.support.space import message

pytestmark = [pytest.mark.real_node, pytest.mark.timeout(900)]

HBA = postgres.FILES["pg_hba.conf"]
MAIN = postgres.FILES["postgresql.conf"]


async def everywhere(db, sql):
    return [await db.query(pod, sql) for pod in db.pods]


async def test_reloads_fail_no_write_and_bad_files_reach_no_server(deploy):
    files = postgres.FILES | {"postgresql.conf": f"{MAIN}include 'extra.conf'\n", "extra.conf": "temp_buffers = 8MB\n"}
    db = await deploy(postgres.replicated(files, 2, primary=1))
    app = await db.configure(trialSeconds=None, keys=["postgresql.conf"])
    writer, lives = await Writer.start(db), await app.lives()

    done = await app.change({"work_mem": "8MB"})
    details = done["status"]["components"]["db"]["progressDetails"]
    assert details[0]["endTime"] < details[1]["startTime"]  # app-0 is the standby, though no label says so

    await app.edit_text(f"host all bob all reject\n{HBA}", "pg_hba.conf")
    await app.settled(3)
    assert await everywhere(db, "SELECT user_name FROM pg_hba_file_rules LIMIT 1") == ["{bob}"] * 2
    await app.edit_text(f"{HBA}host all all all scram-sha-25\n", "pg_hba.conf")
    await app.reaches("Refused", 'pg_hba.conf, line 4: invalid authentication method "scram-sha-25"')

    await app.edit_text("local all all trust\nhost all all all reject\n", "pg_hba.conf")
    refused = message(await app.reaches("Refused", "taken out of the ConfigMap"))
    assert re.search("would shut out .*the replica", refused), refused  # the writer may be connected too
    await app.has_text(f"host all bob all reject\n{HBA}", "pg_hba.conf")

    await app.edit_text("\nwork_mem = lots\n", "extra.conf")
    await app.reaches("Refused", 'extra.conf, line 2: invalid value for parameter "work_mem": "lots"')
    await app.edit_text("temp_buffers = 9MB\n", "extra.conf")
    assert (await app.settled(7))["status"]["revisions"][0]["summary"] == "extra.conf replaced, temp_buffers=9MB"
    assert await everywhere(db, "SHOW temp_buffers") == ["9MB"] * 2

    assert "every commit would hang" in message(await app.change({"synchronous_standby_names": "nobody"}, "Failed"))
    await writer.goes_on()
    assert (await app.changed_since(lives), await writer.failures(), await writer.lost()) == ([], [], [])


@pytest.mark.long
async def test_an_outside_edit_that_fails_on_the_first_standby_is_undone(deploy):
    db = await deploy(postgres.replicated(replicas=2))
    app, writer = await db.configure(trialSeconds=None), await Writer.start(db)
    lives = await app.lives()
    # Only a lookup tells whom the second line means, so it takes a trial.
    await app.edit_text(HBA.replace("trust\n", "trust\nhost all all samenet reject\n"), "pg_hba.conf")
    undone = await app.reaches("RolledBack", "pod app-1 can no longer let postgres log in")
    assert ("The old configuration is back" in message(undone), await app.text("pg_hba.conf")) == (True, HBA)
    assert await everywhere(db, "SELECT count(*) FROM pg_hba_file_rules") == ["3"] * 2
    await writer.goes_on()
    assert (await app.changed_since(lives), await writer.failures(), await writer.lost()) == ([], [], [])


@pytest.mark.long
async def test_a_limit_rises_on_the_standbys_first_and_falls_on_the_primary_first(deploy, node):
    db = await deploy(postgres.replicated(primary=1))
    app, writer = await db.configure(trialSeconds=None), await Writer.start(db)
    assert "two requests" in message(await app.change({"max_connections": "120", "max_wal_senders": "5"}, "Failed"))

    mark = node.audit_mark()
    await app.change({"max_connections": "120"})
    await app.change({"max_connections": "90"})
    assert app.disruptions(mark) == [f"evict app-{n}" for n in (2, 0, 1, 1, 2, 0)]
    assert await everywhere(db, "SHOW max_connections") == ["90"] * 3
    assert [await db.streams(pod) for pod in db.replicas] == [True] * 2
    await writer.goes_on()
    assert await writer.lost() == []


@pytest.mark.long
async def test_standbys_in_another_stateful_set_must_have_a_limit_raised_first(deploy, node):
    db = await deploy(postgres.two_stateful_sets())
    writer = await Writer.start(db)

    def raise_to(subject, number):
        return trimtab("config", "set", subject, f"max_connections={number}", "--yes", *within(node))

    refused = await raise_to("sts/app", 200)
    assert (refused.code, "Raise it there first" in refused.err) == (1, True), refused.err
    assert "pod read-0" in refused.err
    assert "pod read-1" in refused.err
    assert "Lower it on the primary first" in (await raise_to("sts/read", 50)).err
    assert await writer.failures() == []
    for subject in ("sts/read", "sts/app"):
        result = await raise_to(subject, 200)
        assert result.code == 0, result.err
    assert await everywhere(db, "SHOW max_connections") == ["200"] * 3
    assert [await db.streams(pod) for pod in db.replicas] == [True] * 2
    await writer.goes_on()
    assert await writer.lost() == []


@pytest.mark.long
async def test_an_outside_edit_that_keeps_the_first_standby_from_starting_is_undone(deploy):
    db = await deploy(postgres.replicated(replicas=2))
    app = await db.configure(trialSeconds=None)
    await app.reaches("Ready")
    lives = await app.lives()
    await app.edit_text(MAIN + "shared_memory_type = sysv\nhuge_pages = on\n")
    await app.reaches("RolledBack", "taken out of the ConfigMap")
    await db.whole()
    assert (await app.text(), await app.changed_since(lives)) == (MAIN, ["app-1"])
