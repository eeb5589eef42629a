"""Redis with a replica and data, default settings and default probes, while a client writes."""

import pytest

from tests.support.databases import Writer, redis
from tests.support.programs import trimtab, within
from tests.support.space import eventually, message
from trimtab.health.pods import is_ready
from trimtab.kube import objects
from trimtab.kube.kinds import POD
from trimtab.kubeblocks.api import CONFIGURATION, REQUEST

pytestmark = [pytest.mark.real_node, pytest.mark.timeout(900)]

TEXT = redis.FILES["redis.conf"]
FILL = "for i = 1, 40000 do redis.call('SET', 'filler' .. i, string.rep('x', 300)) end"


async def fill(db, app):
    script = 'REDISCLI_AUTH=$(cat) redis-cli eval "$0" 0'
    await app.run("sh", "-c", script, FILL, stdin=db.password, only=db.primary)


async def fillers(db):
    return await db.query(db.primary, "EXISTS filler1 filler20000 filler40000")


async def test_nothing_is_lost_without_consent(deploy, node):
    db = await deploy(redis.replicated(primary=1))
    app = await db.configure(trialSeconds=None)
    await fill(db, app)
    writer, lives = await Writer.start(db), await app.lives()

    def config_set(*arguments):
        return trimtab("config", "set", "sts/app", *arguments, *within(node))

    asked = await config_set("maxmemory=10mb")
    assert (asked.code, "so it would evict keys" in asked.err, "pass --yes" in asked.err) == (1, True, True)
    assert "has no persistence, so the restart loses" in (await config_set("databases=32", "--dry-run")).err
    assert "give masterauth the same value" in (await config_set("requirepass=new")).err
    assert [pod for pod in db.pods if "config|set" in await db.query(pod, "INFO commandstats")] == []

    restart = await app.ask(type="Restart", restart=[{"componentName": "db"}])
    await node.reaches("AwaitingApproval", restart, "has no persistence", REQUEST)
    small = await app.ask({"maxmemory": "10mb"})
    held = await node.reaches("AwaitingApproval", small, "MiB for 40,", REQUEST)
    # Those two hold up nothing.
    done = await app.change({"oom-score-adj": "relative", "shutdown-on-sigterm": "now nosave"})
    details = done["status"]["components"]["db"]["progressDetails"]
    assert details[0]["endTime"] < details[1]["startTime"]  # app-0 is the replica, though no label says so
    await writer.goes_on()
    assert (await app.changed_since(lives), await writer.failures(), await writer.lost()) == ([], [], [])
    assert await fillers(db) == "3"

    await app.approve(held)
    await app.ended(small, "Succeed")
    assert await db.query("app-1", "CONFIG GET maxmemory") == f"maxmemory\n{10 * 2**20}"


@pytest.mark.long
async def test_an_outside_edit_waits_for_approval_which_counts_once(deploy):
    db = await deploy(redis.replicated())
    app = await db.configure(trialSeconds=None)
    await app.reaches("Ready")
    await fill(db, app)
    await app.edit_text(TEXT.replace("200mb", "12mb"))
    held = await app.reaches("AwaitingApproval", "would evict keys")
    await app.has_text(TEXT)
    replica = await app.space.get(POD, "app-1")
    await app.space.delete(POD, "app-1")
    await app.space.until(POD, lambda pod: objects.uid(pod) != objects.uid(replica) and is_ready(pod), "app-1")
    assert (await db.query("app-1", "CONFIG GET maxmemory"), await fillers(db)) == (f"maxmemory\n{200 * 2**20}", "3")

    await app.change({"timeout": "300"})  # the edit neither holds it up nor goes along with it
    assert "200mb" in await app.text()
    await app.approve(held, CONFIGURATION)
    await app.settled(4)
    assert await app.text() == TEXT.replace("200mb", "12mb") + "timeout 300\n"
    await app.edit_text(TEXT.replace("200mb", "6mb"))
    assert objects.annotations(await app.reaches("AwaitingApproval", "6.0 MiB"))["trimtab.dev/approve"]


@pytest.mark.long
async def test_the_data_survives_restarts_and_a_switch_of_persistence(deploy, node):
    db = await deploy(redis.replicated())
    app = await db.configure(trialSeconds=None)
    await fill(db, app)
    writer, mark = await Writer.start(db), node.audit_mark()
    await app.change({"appendonly": "yes"})
    switch = {"appendonly": "no", "save": "900 1"}
    assert "would ignore its log" in message(await app.change(switch | {"io-threads": "2"}, "Failed"))
    await app.change(switch)
    assert await writer.failures() == []
    await app.change({"io-threads": "2"})
    assert app.disruptions(mark) == ["evict app-1", "evict app-0"]
    await writer.goes_on()
    assert (await writer.lost(), await fillers(db), await db.streams("app-1")) == ([], "3", True)


@pytest.mark.long
async def test_a_password_that_the_probe_lacks_fails_on_the_first_pod(deploy):
    db = await deploy(redis.replicated(ping=True))
    app = await db.configure(trialSeconds=None)
    writer, lives = await Writer.start(db), await app.lives()
    failed = await app.change({"requirepass": "brand-new", "masterauth": "brand-new"}, "Failed")
    assert message(failed).startswith("the readiness probe of container db in pod app-1 fails")
    assert "config|set" not in await db.query("app-0", "INFO commandstats")
    await writer.goes_on()
    assert (await app.changed_since(lives), await writer.failures(), await writer.lost()) == ([], [], [])


@pytest.mark.long
async def test_both_passwords_change_together_and_the_replica_connects_again(deploy):
    db = await deploy(redis.replicated())
    app = await db.configure(trialSeconds=None)
    await app.change({"requirepass": "brand-new", "masterauth": "brand-new"})
    db.password = "brand-new"
    assert await db.query("app-0", "CLIENT KILL TYPE replica") == "1"

    async def is_back():
        return "connected_slaves:1" in await db.query("app-0", "INFO replication")

    await eventually(is_back)
    assert "brand-new" not in await app.everything_shown()
