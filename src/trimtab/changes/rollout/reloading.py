"""Having the programs that Profiles describe reload in one pod, whose ConfigMaps' files are in place."""

import base64
import time
from datetime import UTC, datetime, timedelta

from trimtab.changes import isolation
from trimtab.changes.checks.base import Fail, Finding, Wait
from trimtab.changes.checks.instance import Instance
from trimtab.changes.containers import Container
from trimtab.changes.history.change import Change
from trimtab.changes.targets import mounts
from trimtab.changes.targets.base import Target
from trimtab.changes.targets.mounts import Place
from trimtab.kube import objects
from trimtab.kube.client import Client
from trimtab.kube.kinds import SECRET
from trimtab.kube.objects import Object
from trimtab.profiles.errors import UnavailableError
from trimtab.profiles.plain.server import Plain, Server
from trimtab.runtime.apply import volumes

_REFRESH_SECONDS = 3
_SINCE_THE_EDIT = timedelta(seconds=5)  # a pod that shares the source may have had it before the change began


async def reload(client: Client, target: Target, change: Change, pod: Object) -> Finding:
    """Raises RejectedError, UnavailableError or ExecError."""
    for name, profile_name in change.run.method.services.items():
        profile, spec = target.plain.get(name), next((c for c in pod["spec"]["containers"] if c["name"] == name), None)
        if profile is None or spec is None:
            raise UnavailableError(f"the Profile {profile_name} no longer describes its container {name}")
        container = Container(client, pod, spec)
        if finding := await _secrets_arrive(target, change, container):
            return finding
        if not profile.spec.reload.by_itself:
            server = await Server.find(profile, container.for_profile, container.log)
            await server.reload(is_undo=change.phase == "RollingBack")
        elif finding := await _by_itself(profile, change, container):
            return finding
    return None


async def _secrets_arrive(target: Target, change: Change, container: Container) -> Finding:
    client, pod = container.client, container.pod
    for mount in (each for each in mounts.secret_mounts(target.workload) if each.source in change.run.method.secrets):
        secret = await client.get(SECRET, objects.namespace(pod), mount.source) or {}
        for key, value in secret.get("data", {}).items():
            where = mount.path_in(container.spec, key)
            instance = where and Instance(client, pod, Place("", key, None, container.spec, True, *where), ())
            if instance and not await instance.has_file(base64.b64decode(value)):
                return Wait(f"waiting for Secret/{mount.source} to reach pod {objects.name(pod)}", pod=pod)
    return None


async def _by_itself(profile: Plain, change: Change, container: Container) -> Finding:
    """It logs nothing for an edit that means the same, so silence passes too. A start has shown that the files load."""
    run, pod, now = change.run, container.pod, datetime.now(UTC)
    is_undo, turn = change.phase == "RollingBack", run.reloaded_at or now
    if not is_undo and run.has_started_anew(pod) and not run.started_without(pod):
        return None
    since = turn if is_undo or isolation.copies(pod) else change.started_at - _SINCE_THE_EDIT
    has_reloaded, failure = profile.said(await container.log((now - since).total_seconds()))
    if failure and not is_undo:
        return Fail(f"the reload of pod {objects.name(pod)} failed: {failure}", pod)
    if has_reloaded or now >= turn + timedelta(seconds=profile.timeout):
        return None
    # With no shell to show the file, the kubelet is asked again: it may have acted before it knew the new content.
    await volumes.refresh(container.client, pod, str(int(time.time() / _REFRESH_SECONDS)))
    return Wait(f"waiting for pod {objects.name(pod)} to reload by itself", pod=pod)
