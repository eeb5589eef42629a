"""A Guard that names only its workload still knows a database."""

import pytest

from tests.support import build
from tests.support.databases import Database, Writer, bitnami, postgres, redis
from tests.support.databases.manifests import PASSWORD
from tests.support.guarded import OPTED_IN, Guarded, change
from tests.support.isolated import Isolated
from tests.support.programs import operating
from tests.support.space import eventually
from trimtab.changes import lifecycle
from trimtab.changes.api import CHANGE, GUARD
from trimtab.health.pods import is_ready
from trimtab.kube import objects
from trimtab.kube.kinds import CONFIG_MAP, POD, STATEFUL_SET
from trimtab.runtime import marks

pytestmark = [pytest.mark.real_node, pytest.mark.long]

TEXT = redis.FILES["redis.conf"]
KEPT = TEXT.replace("appendonly no", "appendonly yes")
LOSSY = TEXT.replace("200mb", "5mb")


async def fill(app, db):
    script = "for i = 1, 40000 do redis.call('SET', i, string.rep('x', 400)) end"
    await app.run(
        "sh", "-c", 'export REDISCLI_AUTH=$(cat); redis-cli eval "$0" 0; redis-cli save', script, stdin=db.password
    )


async def test_it_reloads_a_recognised_redis_and_holds_an_edit_that_would_lose_its_data(deploy, node):
    db = await deploy(redis.replicated())
    await db.query(db.primary, "SET kept 1")
    app = Guarded(node, await node.edit(STATEFUL_SET, {"metadata": OPTED_IN}), "redis.conf")
    await node.apply(
        build.manifest(GUARD, app.guard, spec={"workloadRef": {"kind": "StatefulSet", "name": "app"}}), GUARD
    )
    assert (await app.reaches("Ready"))["status"]["recognised"]["profiles"] == ["redis"]
    lives = await app.lives()

    await app.edit_text(TEXT + "hz 20\n")
    await app.settled(2)
    assert await db.query("app-1", "CONFIG GET hz") == "hz\n20"
    await app.edit_text(TEXT + "hz 20\ndatabases 32\n")
    await app.reaches("AwaitingApproval", "has no persistence")
    await app.has_text(TEXT + "hz 20\n")
    assert (await app.changed_since(lives), await db.query(db.primary, "GET kept")) == ([], "1")


async def test_a_restart_of_the_only_server_approves_nothing(deploy, node):
    db = await deploy(redis.replicated(replicas=1))
    app = Guarded(node, await node.edit(STATEFUL_SET, {"metadata": OPTED_IN}), "redis.conf")
    await node.apply(
        build.manifest(GUARD, app.guard, spec={"workloadRef": {"kind": "StatefulSet", "name": "app"}}), GUARD
    )
    await app.reaches("Ready")
    await fill(app, db)
    await app.edit_text(LOSSY)
    await node.create(change("asked", set=[{"file": "redis.conf", "name": "maxmemory", "value": "6mb"}]), CHANGE)
    await node.reaches("AwaitingApproval", "asked", "would evict keys", CHANGE)
    await app.has_text(TEXT)
    for _ in range(5):  # an edit that only fails would be left in place after three
        await node.apply(
            build.manifest(CONFIG_MAP, "conf", data=redis.FILES | {"redis.conf": LOSSY}), CONFIG_MAP, "flux"
        )
        await app.has_text(TEXT)
    await app.reaches("AwaitingApproval", "flux keeps putting it back")

    old = objects.uid(await node.get(POD, "app-0"))
    await node.delete(POD, "app-0")
    await node.until(POD, lambda pod: objects.uid(pod) != old and is_ready(pod), "app-0")
    await node.reaches("AwaitingApproval", "asked", "would evict keys", CHANGE)
    await app.reaches("AwaitingApproval", "would evict keys")
    assert (await app.text(), await db.query("app-0", "DBSIZE")) == (TEXT, "40000")
    assert await app.changes() == ["Succeeded", "AwaitingApproval", "AwaitingApproval"]


async def annotated(space, name, file):
    """With nothing but the annotation, and so with default settings."""
    app = Isolated(space, await space.edit(STATEFUL_SET, {"metadata": OPTED_IN}, name), file)
    app.config_map = "conf"
    await app.isolate((GUARD, app.guard))
    await app.reaches("Ready")
    return app


@pytest.mark.parametrize("is_renamed", [False, True], ids=["in place", "by a ConfigMap of a new name"])
async def test_a_server_that_restarts_never_reads_a_lossy_edit(hooked, load_image, is_renamed):
    db = await Database.start(hooked, load_image, redis.replicated(replicas=1))
    app = await annotated(hooked, "app", "redis.conf")
    await fill(app, db)
    old = objects.uid(await hooked.get(POD, "app-0"))
    if is_renamed:
        await app.replace_config_map("conf-b", redis.FILES | {"redis.conf": LOSSY})
    else:
        await app.edit_text(LOSSY)
        await hooked.delete(POD, "app-0")  # before the edit can have been checked
        await hooked.until(POD, lambda pod: objects.uid(pod) != old and is_ready(pod), "app-0")
    held = await app.reaches("AwaitingApproval", "would evict keys")
    assert (await app.text(), await db.query("app-0", "DBSIZE")) == (LOSSY, "40000")

    await app.approve(held, GUARD)
    await app.reaches("Ready")
    assert await db.query("app-0", "CONFIG GET maxmemory") == f"maxmemory\n{5 * 2**20}"


@pytest.mark.timeout(900)
async def test_postgresql_with_copies_is_reloaded_undone_and_restarted_with_no_lost_write(hooked, load_image):
    db = await Database.start(hooked, load_image, postgres.replicated(replicas=2))
    app = await annotated(hooked, "app", "postgresql.conf")
    await db.whole()
    main, hba = postgres.FILES["postgresql.conf"], postgres.FILES["pg_hba.conf"]
    writer, lives = await Writer.start(db), await app.lives()
    await app.edit_text(f"{main}work_mem = 8MB\n")
    await app.settled(2)
    shutting = hba.replace("trust\n", "trust\nhost all all samenet reject\n")
    await app.edit_text(shutting, "pg_hba.conf")
    await app.reaches("RolledBack", "pod app-1 can no longer let postgres log in")
    assert [await db.query(pod, "SELECT count(*) FROM pg_hba_file_rules") for pod in db.pods] == ["3"] * 2
    assert (await app.changed_since(lives), await writer.failures(), await app.text("pg_hba.conf")) == (
        [],
        [],
        shutting,
    )

    both = {"pg_hba.conf": hba, "postgresql.conf": f"{main}work_mem = 8MB\nshared_buffers = 20MB\n"}
    await hooked.edit(CONFIG_MAP, {"data": both}, "conf")
    await hooked.until(GUARD, lambda obj: obj["status"]["liveRevision"] == 4, app.guard, patience=400)  # two restarts
    assert [await db.query(pod, "SHOW shared_buffers") for pod in db.pods] == ["20MB"] * 2
    await writer.goes_on()
    assert await writer.lost() == []


@pytest.mark.timeout(900)
async def test_bitnamis_redis_takes_its_shared_config_map_on_the_replicas_first(hooked, load_image):
    db = await Database.start(hooked, load_image, bitnami.redis.chart(replicas=1))
    master, replicas = [await annotated(hooked, name, "redis.conf") for name in ("app", "read")]
    await eventually(lambda: db.streams("read-0"), ignoring=AssertionError)
    await master.edit_text(bitnami.redis.FILES["redis.conf"] + "hz 20\n")
    for each in (replicas, master):
        await each.settled(2)
    assert [await db.query(pod, "CONFIG GET hz") for pod in db.pods] == ["hz\n20"] * 2
    first, second = [(await each.history()).changes[0].ended_at for each in (replicas, master)]
    assert first < second


async def test_a_template_that_comes_with_a_lossy_edit_restarts_no_pod_until_that_is_approved(hooked, load_image):
    db = await Database.start(hooked, load_image, redis.replicated(replicas=2))
    app = await annotated(hooked, "app", "redis.conf")
    await fill(app, db)
    lives = await app.lives()
    await app.replace_config_map("conf-b", redis.FILES | {"redis.conf": LOSSY})
    await app.reaches("AwaitingApproval", "would evict keys")
    await app.was_kept()
    assert (await app.lives(), await app.changes()) == (lives, ["Succeeded", "AwaitingApproval"])

    await app.approve(await app.reaches("AwaitingApproval"), GUARD)
    await app.reaches("Ready")
    assert await db.query("app-0", "CONFIG GET maxmemory") == f"maxmemory\n{5 * 2**20}"


def stamp(space, value):
    return space.edit(STATEFUL_SET, {"spec": {"template": {"metadata": {"annotations": {"checksum": value}}}}})


async def test_a_loss_stays_held_while_the_operator_is_away(idle_node, load_image, chosen):
    db = await Database.start(idle_node, load_image, redis.replicated({"redis.conf": KEPT}, replicas=1))
    async with operating(idle_node, chosen=chosen, webhook=True):
        app = await annotated(idle_node, "app", "redis.conf")
        await db.query("app-0", "SET kept 1")
        lives, path = await app.lives(), "/spec/template/spec/containers/0/volumeMounts/1/subPath"
        await idle_node.edit(STATEFUL_SET, [{"op": "add", "path": path, "value": "redis"}])
        await app.reaches("AwaitingApproval", "changes what is mounted at /data")
    await idle_node.edit(POD, {"metadata": {"annotations": {"wake": "its controller"}}}, "app-0")
    await app.was_kept('failed calling webhook "held.trimtab.dev"')
    async with operating(idle_node, chosen=chosen, webhook=True):
        await idle_node.edit(STATEFUL_SET, [{"op": "remove", "path": path}])
        await app.reaches("Ready")
        assert marks.HELD not in objects.labels(await idle_node.get(POD, "app-0"))
    assert (await app.lives(), await db.query("app-0", "GET kept")) == (lives, "1")


async def test_a_template_that_would_empty_a_redis_waits_until_that_has_persistence(hooked, load_image):
    db = await Database.start(hooked, load_image, redis.replicated(replicas=1))
    app = await annotated(hooked, "app", "redis.conf")
    await db.query("app-0", "SET kept 1")
    lives = await app.lives()
    await app.edit_text(TEXT + "hz 20\n")
    await stamp(hooked, "2")
    await app.reaches("AwaitingApproval", "has no persistence")
    await app.was_kept()
    await app.settled(2)
    assert (await app.lives(), await db.query("app-0", "CONFIG GET hz")) == (lives, "hz\n20")

    await app.edit_text(KEPT + "hz 20\n")  # as the message advises
    await app.reaches("Ready", "with the files of revision")
    assert (await app.changed_since(lives), await db.query("app-0", "GET kept")) == (["app-0"], "1")


@pytest.mark.parametrize("file", ["", "cache.conf"], ids=["no file", "a file of another name"])
async def test_a_redis_is_known_without_its_usual_file(hooked, load_image, file):
    *others, workload = redis.replicated({"cache.conf": TEXT}, replicas=1)
    (container,) = workload["spec"]["template"]["spec"]["containers"]
    arguments = [f"/usr/local/etc/redis/{file}"] if file else ["--save", "", "--requirepass", PASSWORD]
    container["command"] = ["docker-entrypoint.sh", "redis-server", *arguments]
    db = await Database.start(hooked, load_image, [*others, workload])
    app = await annotated(hooked, "app", "cache.conf")
    await db.query("app-0", "SET kept 1")
    lives = await app.lives()
    if file:
        await app.edit_text(TEXT + "hz 20\n")
        await app.settled(2)
        assert await db.query("app-0", "CONFIG GET hz") == "hz\n20"
    await stamp(hooked, "2")
    asking = await app.reaches("AwaitingApproval", "has no persistence")
    assert await app.lives() == lives
    await app.approve(asking, GUARD)
    await app.reaches("Ready")
    assert await app.changed_since(lives) == ["app-0"]


@pytest.mark.timeout(900)
async def test_a_limit_that_must_fall_on_the_primary_first_follows_the_template_that_it_came_with(hooked, load_image):
    db = await Database.start(hooked, load_image, postgres.replicated(replicas=2))
    app = await annotated(hooked, "app", "postgresql.conf")
    await db.whole()
    await hooked.edit(GUARD, {"spec": {"trial": "0s"}}, app.guard)
    await app.edit_text(postgres.FILES["postgresql.conf"] + "max_connections = 17\n")
    await stamp(hooked, "2")

    def is_over(obj):
        is_live = obj["status"]["liveRevision"] > 1 and objects.condition(obj, "Ready")["status"] == "True"
        return is_live or objects.condition(obj, "Stalled").get("status") == "True"

    await hooked.until(GUARD, is_over, app.guard, patience=400)  # four restarts
    assert [await db.query(pod, "SHOW max_connections") for pod in db.pods] == ["17"] * 2
    assert set(await app.changes()) <= {"Succeeded", "Superseded"}
    assert not any(map(lifecycle.exits, await app.pods()))
