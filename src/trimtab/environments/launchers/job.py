"""A runner as a Job in the Environment's namespace, with a ServiceAccount's rights and none of the operator's."""

import math
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path

from trimtab.environments import api, processes
from trimtab.environments.code import sources
from trimtab.environments.execution.runs import Request, Run
from trimtab.environments.launchers.base import PROGRAM, Liveness
from trimtab.environments.settings import EnvironmentSettings
from trimtab.health.examiner import Examiner
from trimtab.kube import objects
from trimtab.kube.client import Query
from trimtab.kube.kinds import CLAIM, EVENT, JOB, SERVICE_ACCOUNT
from trimtab.kube.objects import Object, dig
from trimtab.runtime import marks, names, status
from trimtab.runtime.controller.context import Context
from trimtab.runtime.crd import models
from trimtab.runtime.failures import StepError

CACHE_CLAIM = "trimtab-providers"

_TIME_TO_START = timedelta(minutes=10)
_GRACE_SECONDS = processes.GRACE_SECONDS + 120  # the runner has still to report
_JOB_NAME = "batch.kubernetes.io/job-name"
_WORKDIR = "/work"
_NOBODY = 65534
_AUTHORITIES = "/etc/trimtab-ca"
_PASSWORD_FILE = "/etc/passwd"
_USER = marks.PREFIX + "user"
_AS_IN_A_POD = ("nodeSelector", "tolerations", "affinity", "priorityClassName", "imagePullSecrets")


class JobLauncher:
    async def admit(self, context: Context, request: Request) -> None:
        name, settings = request.infra.service_account_name, context.settings.of(EnvironmentSettings)
        if not settings.runner_image:
            raise _refusal("the operator knows no image for its Jobs; run it with --runner-image")
        account = await context.read(SERVICE_ACCOUNT, name, metadata_only=True)
        if account is None or not marks.is_set(account, api.RUNNER):
            problem = "does not exist; create it with" if account is None else "has not opted in; give it"
            fix = f'{problem} the annotation {api.RUNNER}: "true"'
            raise _refusal(f"spec.infra.serviceAccountName: ServiceAccount/{name} {fix}")
        if (folder := _folder(request)) and not _volumes_for(folder, settings.source_volumes):
            raise _refusal(f"{request.source_field}.url: no Job can see {folder}; declare it with --source-volume")

    async def ensure(self, context: Context, run: Run) -> Liveness:
        name = job_name(run)
        job = context.children.get(JOB, name)
        if job is None and run.report is None:
            await self.admit(context, run.request)  # anybody who can write Secrets can write a request
            settings = context.settings.of(EnvironmentSettings)
            has_cache = await context.read(CLAIM, CACHE_CLAIM, metadata_only=True) is not None
            manifest = render(context.obj, run, settings.runner_image, settings.source_volumes, has_cache=has_cache)
            try:
                (job,) = await context.children.apply([manifest])
            except StepError as error:
                if run.request.infra.job is None or not error.stalled:
                    raise
                raise _refusal(f"spec.infra.job may need a correction: {error.cause}") from error

        pods = [pod for pod in context.pods() if objects.labels(pod).get(_JOB_NAME) == name]
        living = [pod for pod in pods if dig(pod, "status", "phase") not in ("Succeeded", "Failed")]
        ends = [objects.condition(job or {}, type_) for type_ in ("Failed", "Complete")]
        end = next((condition for condition in ends if condition.get("status") == "True"), None)
        if not living and (job is None or end or pods):
            said = await self._examined(context, pods[0]) if pods else None
            return Liveness(
                is_over=True, detail=said.detail if said else dig(end, "message", default=f"Job/{name} is gone")
            )
        if run.report:
            return Liveness()

        assert job or living
        deadline = objects.parse_time(run.secret["metadata"]["creationTimestamp"]) + _TIME_TO_START
        seen = await self._examined(context, living[0]) if living else await self._without_a_pod(context, job or {})
        is_over = seen.is_over or context.now >= deadline
        return Liveness(is_over, seen.detail, min(deadline, seen.look_again or deadline))

    @staticmethod
    async def _examined(context: Context, pod: Object) -> Liveness:
        health = await Examiner.within(context).pod(pod)
        detail = "" if health.state is status.State.READY else status.with_excerpt(health.explanation, health.excerpt)
        return Liveness(health.state is status.State.STALLED, detail, health.recheck_at)

    @staticmethod
    async def _without_a_pod(context: Context, job: Object) -> Liveness:
        await context.follow_warnings(job)
        query = Query(EVENT, objects.namespace(job), fields=f"involvedObject.uid={objects.uid(job)},type=Warning")
        refusals = await context.client.select(query)
        return Liveness(bool(refusals), refusals[-1].get("message", "") if refusals else "")


def job_name(run: Run) -> str:
    start = names.dns_label(run.request.environment)[:40].rstrip("-")
    return f"{start}-{run.request.number}-{objects.uid(run.secret)[:6]}"


def render(owner: Object, run: Run, image: str, declared: Mapping[Path, Object], *, has_cache: bool) -> Object:
    request, secret, folder = run.request, run.secret, _folder(run.request)
    mounts: dict[str, Object] = {_WORKDIR: {"emptyDir": {}}, "/tmp": {"emptyDir": {}}}
    if has_cache:
        mounts[f"{_WORKDIR}/.providers"] = {"persistentVolumeClaim": {"claimName": CACHE_CLAIM}}
    code = {str(root): volume for root, volume in _volumes_for(folder, declared).items()} if folder else {}
    mounts |= code
    own = request.infra.job or api.JobTemplate()
    ids = own.security_context or api.JobUser(_NOBODY, _NOBODY, _NOBODY)
    env = [models.encode(variable) for variable in own.env]
    notes = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"} | own.annotations
    if bundle := own.ca_bundle:
        items = [{"key": bundle.key, "path": "ca.pem"}]
        mounts[_AUTHORITIES] = {"configMap": {"name": bundle.name, "items": items, "optional": bundle.optional}}
        env.insert(0, {"name": "SSL_CERT_FILE", "value": f"{_AUTHORITIES}/ca.pem"})
    if ids.run_as_user not in (None, _NOBODY):  # ssh refuses to run as a user that the password file lacks
        notes[_USER] = f"runner:x:{ids.run_as_user}:{ids.run_as_group or 0}::/tmp:/bin/sh\n"
        entry = {"path": "passwd", "fieldRef": {"fieldPath": f"metadata.annotations['{_USER}']"}}
        mounts[_PASSWORD_FILE] = {"downwardAPI": {"items": [entry]}}
    container = {
        "name": "runner",
        "image": image,
        "command": ["python", "-P", "-m", PROGRAM],
        "args": [objects.namespace(secret), objects.name(secret), objects.uid(secret), _WORKDIR],
        "env": env,
        "volumeMounts": [
            {"name": f"v{n}", "mountPath": path, "readOnly": path in code}
            | ({"subPath": "passwd"} if path == _PASSWORD_FILE else {})
            for n, path in enumerate(mounts)
        ],
        "resources": own.resources or {"requests": {"cpu": "100m", "memory": "256Mi"}},
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
    }
    pod = {
        "restartPolicy": "Never",
        "serviceAccountName": request.infra.service_account_name,
        "automountServiceAccountToken": True,
        "terminationGracePeriodSeconds": _GRACE_SECONDS,
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}} | models.encode(ids),
        "containers": [container],
        "volumes": [{"name": f"v{n}"} | volume for n, volume in enumerate(mounts.values())],
    }
    pod |= {field: value for field, value in models.encode(own).items() if field in _AS_IN_A_POD}
    labels = own.labels | request.labels
    metadata = {"labels": labels, "annotations": notes}
    return {
        "apiVersion": JOB.api_version,
        "kind": JOB.name,
        "metadata": {"name": job_name(run), "labels": labels},
        "spec": {
            "backoffLimit": 0,
            # The runner keeps its own time. This is for one that hangs.
            "activeDeadlineSeconds": math.ceil(request.timeout + _TIME_TO_START.total_seconds() + _GRACE_SECONDS),
            "template": {"metadata": marks.marked(metadata, owner), "spec": pod},
        },
    }


def _folder(request: Request) -> str | None:
    return sources.folder_of(request.source) if request.source else None


def _volumes_for(folder: str, declared: Mapping[Path, Object]) -> dict[Path, Object]:
    return {root: volume for root, volume in declared.items() if Path(folder).is_relative_to(root)}


def _refusal(problem: str) -> StepError:
    return StepError("cannot start a Job", problem, reason="RunnerNotAllowed", stalled=True, retry=False)
