"""Databases as Bitnami's charts lay them out, and in layouts of people's own."""

import asyncio

import pytest

from tests.support import build
from tests.support.component import Component
from tests.support.databases import Writer, bitnami, manifests, postgres, redis
from tests.support.programs import trimtab, within
from tests.support.space import message
from trimtab import programs
from trimtab.health import rollout
from trimtab.kube.kinds import CLAIM, DEPLOYMENT, STATEFUL_SET
from trimtab.kubeblocks.api import REQUEST
from trimtab.local import images

pytestmark = [pytest.mark.real_node, pytest.mark.long, pytest.mark.timeout(900)]


def pod_spec(found):
    return found[-1]["spec"]["template"]["spec"]


async def test_bitnamis_postgresql_is_checked_through_its_copy_and_restarted(deploy):
    db = await deploy(bitnami.postgres.chart(replicas=1, port=5433))
    app = await db.configure(volume="extended", trialSeconds=None)
    writer = await Writer.start(db)
    assert "reads a copy" in message(await app.change({"work_mem": "8MB"}, "Failed", policy="operatorSyncUpdate"))
    assert "override.conf, line 3" in message(await app.change({"timezone": "Mars"}, "Failed"))
    assert "Raise it there first" in message(await app.change({"max_connections": "200"}, "Failed"))
    await app.change({"work_mem": "8MB"})
    assert (await db.query("app-0", "SHOW work_mem"), await db.streams("read-0")) == ("8MB", True)
    await writer.goes_on()
    assert await writer.lost() == []


async def test_bitnamis_mysql_secondary_is_asked_with_its_primarys_password(deploy):
    db = await deploy(bitnami.mysql.chart(replicas=1))
    app = await db.configure("read", trialSeconds=None)
    assert "an argument of container mysql sets it too" in message(await app.change({"read_only": "0"}, "Failed"))
    lives = await app.lives()
    await app.change({"max_connections": "60"})  # its file is mounted by subPath
    assert (await db.query("read-0", "SELECT @@max_connections"), await app.changed_since(lives)) == ("60", ["read-0"])
    assert await db.streams("read-0")


async def test_bitnamis_redis_is_found_at_its_port_and_its_roles_file_wins(deploy, node):
    files = bitnami.redis.FILES | {"master.conf": bitnami.redis.FILES["master.conf"] + "maxmemory 50mb\n"}
    db = await deploy(bitnami.redis.chart(files, port=6380))

    def config_set(*arguments):
        return trimtab("config", "set", "sts/app", *arguments, *within(node))

    shadowed = await config_set("maxmemory=60mb")
    assert (shadowed.code, "mounted-etc/master.conf, line" in shadowed.err) == (1, True), shadowed.err
    assert "with no restart" in (await config_set("maxmemory=60mb", "--file", "master.conf")).out
    assert await db.query("app-0", "CONFIG GET maxmemory") == f"maxmemory\n{60 * 2**20}"


async def test_a_service_named_redis_and_a_password_in_an_acl_rule(deploy, node):
    await node.put(manifests.primary("app-0", 6379) | {"metadata": {"name": "redis"}})  # so REDIS_PORT is a URL
    rule = f'user default on ">{manifests.PASSWORD}" ~* &* +@all\n'.replace(" pass'word", "")
    found = redis.replicated({"redis.conf": rule}, 1)
    app = await (await deploy(found)).configure()
    assert "an ACL rule sets the default user's password" in message(await app.change({"requirepass": "x"}, "Failed"))
    await app.change({"hz": "20"})
    assert await app.run("sh", "-c", 'echo "${REDIS_PORT%%:*}"; redis-cli ping') == [
        "tcp\nNOAUTH Authentication required."
    ]


async def test_redis_is_checked_with_the_modules_that_its_entrypoint_loads(deploy, tmp_path):
    db = await deploy(redis.with_module(redis.replicated(replicas=1), tmp_path))
    app = await db.configure()
    assert "between 0 and 9" in message(await app.change({"toy.level": "10"}, "Failed"))
    await app.change({"toy.level": "7"})
    assert await db.query("app-0", "CONFIG GET toy.level") == "toy.level\n7"


async def test_both_of_two_servers_in_a_pod_get_the_change_and_a_sidecar_does_not(deploy, node):
    found = redis.replicated({"redis.conf": "protected-mode no\n"}, 1)
    (own,) = pod_spec(found)["containers"]
    start = "exec redis-server /usr/local/etc/redis/redis.conf"
    pod_spec(found)["containers"] = [
        own | {"command": ["sh", "-c", start]},
        own | {"name": "second", "command": ["sh", "-c", f"{start} --port 6380"], "readinessProbe": None},
        own | {"name": "postgres-exporter", "command": ["sleep", "9999"], "readinessProbe": None},
    ]
    pod_spec(found)["terminationGracePeriodSeconds"] = 1
    app = await (await deploy(found)).configure()
    await app.change({"hz": "20"})
    both = "for port in 6379 6380; do redis-cli -p $port config get hz | tail -1; done"
    assert await app.run("sh", "-c", both) == ["20\n20"]


async def test_postgresql_with_a_path_a_typo_and_its_data_on_an_empty_dir(deploy, node):
    text = "logging_collector = on\nshared_preload_libraries = 'pg_stat_statements'\n"
    found = postgres.replicated(postgres.FILES | {"postgresql.conf": postgres.FILES["postgresql.conf"] + text}, 1)
    del found[-1]["spec"]["volumeClaimTemplates"]
    pod_spec(found)["volumes"].append({"name": "data", "emptyDir": {}})
    db = await deploy(found)
    for assignment, words in [
        ("log_directory=/var/log/pgx", "the server's user cannot create /var/log/pgx"),
        ("pg_stat_statements.trak=all", "no parameter pg_stat_statements.trak; did you mean pg_stat_statements.track?"),
        ("shared_buffers=32MB", "which is on no persistent volume, so the restart deletes it"),
    ]:
        result = await trimtab("config", "set", "sts/app", assignment, *within(node))
        assert (result.code, words in result.err) == (1, True), result.err
    app = await db.configure()
    await node.reaches("AwaitingApproval", await app.ask({"shared_buffers": "32MB"}), "deletes it", REQUEST)
    await app.change({"log_directory": "/tmp/pgx", "pg_stat_statements.track": "all"})


async def test_the_program_that_runs_decides_and_not_the_images_name(node, tmp_path):
    """This image has only BusyBox's tools, and its server runs as another user than a command does."""
    server, image = programs.find("redis-server"), "example.test/postgrest:1"
    own = [server, server.with_name("redis-cli")]
    node.cluster.load(await asyncio.to_thread(images.build, image, tmp_path / "image.tar", programs=own))
    start = "cd /tmp; exec start-stop-daemon -S -c nobody -x /bin/$(echo redis)-server -- /conf/redis.conf"
    for name, script in (("app", start), ("other", "exec sleep 9999")):
        container = build.container(script, image=image, volumeMounts=[manifests.mount("conf", "/conf")])
        pod = {"containers": [container], "volumes": [manifests.files_volume("conf", name)]}
        container["readinessProbe"] = {"tcpSocket": {"port": 6379}, "periodSeconds": 1} if name == "app" else None
        workload = build.rollout(STATEFUL_SET, name, pod | {"terminationGracePeriodSeconds": 1}, replicas=1)
        await node.put(manifests.config_map(name, {"redis.conf": "hz 10\n"}), workload)
        await node.until(STATEFUL_SET, rollout.is_complete, name)

    async def config_set(subject, assignment):
        result = await trimtab("config", "set", subject, assignment, *within(node))
        return result.out + result.err

    assert "is not seen to run PostgreSQL, MySQL, MariaDB, Redis" in await config_set("sts/other", "hz=20")
    assert "the server's user cannot create /root/log" in await config_set("sts/app", "logfile=/root/log")
    assert "Succeed" in await config_set("sts/app", "hz=20")


async def test_a_server_that_cannot_be_asked_gets_no_change_and_a_restart_only_with_approval(deploy, node):
    db = await deploy(redis.replicated(replicas=1))
    app = await db.configure()
    await app.reaches("Ready")
    await db.query("app-0", "CONFIG SET requirepass set-by-hand")
    for values in ({"hz": "20"}, {"databases": "4"}):
        assert "cannot ask Redis: " in message(await app.change(values, "Failed"))
    await app.edit_text(await app.text() + "hz 20\n")
    await app.reaches("Unanswered", "WRONGPASS")

    restart = await app.ask(type="Restart", restart=[{"componentName": "db"}])
    await app.approve(await node.reaches("AwaitingApproval", restart, "cannot tell what a restart loses", REQUEST))
    await app.ended(restart, "Succeed")
    await app.reaches("Ready")
    assert await db.query("app-0", "CONFIG GET hz") == "hz\n20"


async def test_a_deployment_never_runs_two_servers_on_one_claim(node, load_image):
    await asyncio.to_thread(load_image, "redis")
    *others, model = redis.replicated({"redis.conf": "dir /data\nappendonly yes\n"}, 1)
    pod, (claim,) = model["spec"]["template"]["spec"], model["spec"]["volumeClaimTemplates"]
    pod["containers"][0]["command"] = ["redis-server", "/usr/local/etc/redis/redis.conf"]
    pod["volumes"].append({"name": "data", "persistentVolumeClaim": {"claimName": "data"}})
    workload = build.rollout(DEPLOYMENT, "app", pod, replicas=1)
    await node.put(*others, build.manifest(CLAIM, "data", spec=claim["spec"]), workload)
    app = Component(node, workload)
    await app.whole()
    await app.run("redis-cli", "set", "kept", "1")

    arguments = ["config", "set", "deploy/app", "io-threads=2", "--yes", *within(node)]
    assert "Set the strategy of Deployment/app to Recreate" in (await trimtab(*arguments)).err
    await node.edit(DEPLOYMENT, {"spec": {"strategy": {"type": "Recreate", "rollingUpdate": None}}})
    assert "Succeed" in (await trimtab(*arguments)).out
    assert await app.run("sh", "-c", "redis-cli get kept; redis-cli config get io-threads") == ["1\nio-threads\n2"]
