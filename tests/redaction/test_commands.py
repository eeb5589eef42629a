"""What the command line shows of files and logs, against a real API server."""

from aiohttp import web

from tests.support import build
from tests.support.component import constraint, toy
from tests.support.programs import given, trimtab
from trimtab.kube.kinds import CONFIG_MAP, POD, STATEFUL_SET

KEY = "-----BEGIN PRIVATE KEY-----\n  WORD3\n  -----END PRIVATE KEY-----"
TEXT = f"api_key:\n- WORD1\npassword:\n  WORD2\ntls: |\n  {KEY}\nsecret_key_base: WORD4\nlevel: 1\n"


async def test_diff_hides_a_yaml_files_secrets_and_shows_that_they_change(idle):
    def config_map(text):
        return build.manifest(CONFIG_MAP, "conf", data={"app.yaml": text})

    await idle.apply(config_map(TEXT.replace("WORD", "hunter")), CONFIG_MAP)
    result = await given(idle, [config_map(TEXT.replace("WORD", "tiger").replace("level: 1", "level: 2"))], "diff")
    assert (result.code, "hunter" in result.out, "tiger" in result.out) == (1, False, False), result
    added = [line.strip(" +") for line in result.out.splitlines() if line.lstrip().startswith("+")]
    assert added == [
        "- *** (secret 5)",
        "*** (secret 6)",
        "*** (secret 7)",
        "secret_key_base: *** (secret 8)",
        "level: 2",
    ]


async def test_a_switch_under_a_name_that_ends_in_pass_hides_no_other(idle):
    text = "enableLocalhostAuthBypass: true\nipv6: false\nauth: true\n"
    await idle.apply(build.manifest(CONFIG_MAP, "conf", data={"a.yaml": text}), CONFIG_MAP)
    await idle.apply(toy(), STATEFUL_SET)
    engine = await constraint(idle, formatterConfig={"format": "yaml"}, readBackCommand=None)
    place = ["--kubeconfig", idle.cluster.kubeconfig, "-n", idle.name]
    result = await trimtab("config", "set", "sts/app", "ipv6=true", "--dry-run", "--engine", engine, *place)
    shown = " enableLocalhostAuthBypass: true\n-ipv6: false\n+ipv6: true\n auth: true\n"
    assert shown in result.out, result


async def test_why_leaves_out_a_log_whose_secrets_the_user_may_not_read(idle, proxy):
    def answer(request):  # this cluster has no kubelet to serve a log
        if request.path.endswith("/log"):
            return web.Response(text="got hunter2")
        return web.Response(status=403, text="forbidden") if "/secrets/" in request.path else None

    container = build.container(envFrom=[{"secretRef": {"name": "db"}}])
    spec = {"containers": [container], "restartPolicy": "Never", "nodeName": "somewhere"}
    await idle.apply(build.manifest(POD, "app", spec=spec), POD)
    ended = {"name": "main", "state": {"terminated": {"exitCode": 1}}}
    await idle.edit(POD, {"status": {"phase": "Running", "containerStatuses": [ended]}}, subresource="status")
    proxy.intercept = answer
    result = await trimtab("why", "pod/app", "--kubeconfig", proxy.kubeconfig, "-n", idle.name)
    said = " ".join(result.out.split())
    assert ("hunter" in said, "left out because the Secret db cannot be read" in said) == (False, True), result
