"""Compare the fixtures with what Bitnami's charts render. It prints each difference, and exits 1 if there is one."""

import argparse
import asyncio
import json
import shutil
import sys
import tempfile
from pathlib import Path

from tests.support.databases.bitnami import mysql, postgres, redis
from tests.support.helm import helm
from trimtab.kube import manifests, objects

_NOTHING = "nothing"
# By chart and fact: what the fixture has, what the chart has, and why. Any other pair of values is a difference.
_DELIBERATE = {
    ("postgresql", "env POSTGRESQL_SHARED_PRELOAD_LIBRARIES"): (
        "pg_stat_statements",
        "pgaudit",
        "conda-forge's build has no pgaudit",
    ),
    ("postgresql", "env POSTGRES_MASTER_HOST"): ("primary", "shop-postgresql-primary", "the tests' own Service"),
    ("mysql", "env MYSQL_MASTER_HOST"): ("primary", "shop-mysql-primary", "the tests' own Service"),
    ("redis", "env REDIS_MASTER_HOST"): (
        "app-0.app",
        "shop-redis-master-0.shop-redis-headless.default.svc.cluster.local",
        "the tests' own StatefulSet and Service",
    ),
}


def _cases():
    """Each is a chart, what sets it apart, the fixture's manifests and the values that ask the chart for the same."""
    replicated = {"architecture": "replication"}
    extended = {"extendedConfiguration": postgres.EXTENDED["override.conf"]}
    usual = {"auth": {"username": "app", "database": "shop"}, "primary": extended, "readReplicas": extended}
    yield "postgresql", "alone", postgres.chart(), usual
    port = {"containerPorts": {"postgresql": 5433}}
    yield "postgresql", "replicated", postgres.chart(replicas=1, port=5433), usual | replicated | port
    files = {"postgresql.conf": "port = 5432", "pg_hba.conf": "local all all trust"}
    own = {"configuration": files["postgresql.conf"], "pgHbaConfiguration": files["pg_hba.conf"]}
    yield "postgresql", "with its own files", postgres.chart(None, files=files), usual | {"primary": own}

    yield "mysql", "alone", mysql.chart(), {}
    yield "mysql", "replicated", mysql.chart(replicas=1), replicated

    port = {"master": {"containerPorts": {"redis": 6380}}}
    yield "redis", "alone", redis.chart(port=6380), {"architecture": "standalone"} | port
    yield "redis", "replicated", redis.chart(replicas=1), replicated


def _rendered(charts, name, values):
    with tempfile.TemporaryDirectory() as folder:
        chart, given = Path(folder, name), Path(folder, "values.json")
        shutil.copytree(charts / name, chart)
        shutil.copytree(charts / "common", chart / "charts/common", dirs_exist_ok=True)
        given.write_text(json.dumps(values))
        result = asyncio.run(helm("template", "shop", chart, "--namespace", "default", "--values", given))
    if result.code:
        print(f"Helm cannot render {name}: {result.err.strip()}", file=sys.stderr)
        sys.exit(2)
    return manifests.parse(result.out.encode(), f"the chart {name}")


def _workloads(found, program):
    """The facts of each StatefulSet, by the role in its pods' labels."""
    keys = {objects.name(m): sorted(m["data"]) for m in found if m["kind"] == "ConfigMap"}
    specs = [m["spec"] for m in found if m["kind"] == "StatefulSet"]
    return {
        objects.labels(spec["template"]).get("app.kubernetes.io/component", "no role"): _facts(spec, program, keys)
        for spec in specs
    }


def _facts(spec, program, keys):
    pod, labels = spec["template"]["spec"], objects.labels(spec["template"])
    (container,) = (each for each in pod["containers"] if each["name"] == program)
    volumes = {objects.name(claim): "claim" for claim in spec.get("volumeClaimTemplates", ())}
    volumes |= {volume["name"]: _volume(volume, keys) for volume in pod["volumes"]}
    security = pod.get("securityContext", {}) | container.get("securityContext", {})

    facts = {field: container.get(field) for field in ("command", "args", "envFrom")}
    for mount in container["volumeMounts"]:
        part = f", subPath {mount['subPath']}" if mount.get("subPath") else ""
        facts[f"mount {mount['mountPath'].rstrip('/')}"] = volumes[mount["name"]] + part
    for field in ("runAsUser", "runAsGroup", "runAsNonRoot", "fsGroup", "readOnlyRootFilesystem"):
        facts[field] = security.get(field)
    for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
        facts[probe] = next(
            (k for k in ("exec", "tcpSocket", "httpGet", "grpc") if k in container.get(probe, {})), None
        )
    for label in ("name", "instance"):
        facts[f"label {label}"] = labels.get(f"app.kubernetes.io/{label}")
    for variable in container["env"]:
        facts[f"env {variable['name']}"] = variable.get("value", "a reference")
    return {fact: value for fact, value in facts.items() if value is not None}


def _volume(volume, keys):
    (kind,) = volume.keys() - {"name"}
    if kind == "configMap":
        return f"configMap with {', '.join(keys[volume[kind]['name']])}"
    return f"{kind} in memory" if volume[kind].get("medium") == "Memory" else kind


def _differences(ours, theirs):
    """Each is a role, a fact, what the fixture has and what the chart has."""
    if ours.keys() != theirs.keys():
        yield "workloads", "roles", sorted(ours), sorted(theirs)
    for role in sorted(ours.keys() & theirs.keys()):
        for fact in sorted(ours[role].keys() | theirs[role].keys()):
            own, real = ours[role].get(fact, _NOTHING), theirs[role].get(fact, _NOTHING)
            if own != real:
                yield role, fact, own, real


def _compare(charts):
    lines, excused = [], set()
    for name, variant, fixture, values in _cases():
        real = _rendered(charts, name, values)
        for role, fact, own, theirs in _differences(_workloads(fixture, name), _workloads(real, name)):
            if _DELIBERATE.get((name, fact), ())[:2] == (own, theirs):
                excused.add((name, fact))
            else:
                lines.append(f"{name}, {variant}, {role}: {fact}: the fixture has {own}; the chart has {theirs}")
    for (name, fact), (*_, reason) in _DELIBERATE.items():
        if (name, fact) in excused:
            print(f"On purpose: {name}: {fact}: {reason}")
        else:
            lines.append(f"{name}: {fact}: it is listed as deliberate, but does not differ in that way")
    print(*lines, f"Differences: {len(lines)}", sep="\n")
    return int(bool(lines))


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.support.databases.bitnami.compare", description=__doc__)
    parser.add_argument("checkout", metavar="CHARTS_DIR", type=Path, help="a checkout of bitnami/charts")
    charts = parser.parse_args().checkout / "bitnami"
    for name in ("common", "postgresql", "mysql", "redis"):
        if not (charts / name / "Chart.yaml").is_file():
            parser.error(f"there is no chart in {charts / name}; give the root of a checkout of bitnami/charts")
    return _compare(charts)


if __name__ == "__main__":
    sys.exit(main())
