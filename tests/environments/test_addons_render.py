"""Jobs and templates, with no cluster."""

import asyncio
import base64
import json
import tomllib

import pytest

from tests.support import samples
from trimtab.environments import azure
from trimtab.environments.addons import forwarding, mkv, waits
from trimtab.environments.addons.jobs import Apply
from trimtab.environments.addons.rendering import Renderer
from trimtab.environments.errors import PassingError, RunError
from trimtab.environments.transcript import Transcript
from trimtab.kube import manifests

HEAD = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n"
JOB = "steps:\n- tmplt: t.yaml\n"
VAULT = {"mkv/type": "file\n", "mkv/ping-check": "pong", "mkv/db": '{"password": "hunter2"}\n'}
FETCH = {
    "job.yaml": "steps:\n- action: get.yaml\n- tmplt: t.yaml\n",
    "get.yaml": "{type: getSecret, namespace: ns, name: s}",
}
SAMPLES = samples.ROOT / "environments" / "kubectl-tmplt"


@pytest.fixture
def transcript():
    return Transcript()


@pytest.fixture
def render(tmp_path, transcript):
    async def render(files, **x):
        tree = tmp_path / "tree"
        for name, content in ({"job.yaml": JOB} | files).items():
            (tree / name).parent.mkdir(parents=True, exist_ok=True)
            (tree / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        vault = await mkv.opened(tree, "mkv" if "mkv/type" in files else "", transcript)
        (job,) = await asyncio.to_thread(Renderer(tree, x, vault, transcript).jobs, ["job.yaml"])
        return applied(job)

    return render


def applied(job):
    return [manifest for step in job.steps if isinstance(step.work, Apply) for manifest in step.work.manifests]


@samples.needed
@pytest.mark.parametrize(
    ("job", "golden"),
    [("00/simple-job.yaml", "the_example_template"), ("01/cluster/example-job.yaml", "simple_cluster_config")],
)
def test_the_sample_jobs_render_to_their_golden_files(job, golden, transcript):
    values = manifests.values((SAMPLES / job).with_name("values.yaml").read_text(), "values")
    (rendered,) = Renderer(SAMPLES, dict(*values), pytest.fail, transcript).jobs([job])
    assert applied(rendered) == samples.parsed(SAMPLES / "golden" / f"should_generate_output_for_{golden}.golden")


@samples.needed
def test_the_sample_ingress_job_renders(transcript):
    (job,) = Renderer(SAMPLES, {}, pytest.fail, transcript).jobs(["01/cluster/05-ingress.yaml"])
    assert {"ingress-nginx-in", "ingress-nginx-ex"} <= {obj["metadata"]["name"] for obj in applied(job)}
    assert not transcript.lines


async def test_x_wins_over_a_steps_values_and_those_over_defaults(render):
    job = """
defaults: {a: default, b: default, c: default, map: {kept: 1}, file: t}
steps:
- tmplt: "{{ .Values.file }}.yaml"
  values: {b: step, c: step, map: {other: 2}}
- tmplt: t.yaml
  values:
"""
    template = HEAD + "data: {{ toJson .Values }}\n{{ $_ := set .Values.map `leak` 1 }}"
    first, second = await render({"job.yaml": job, "t.yaml": template}, c="x")
    assert first["data"] == {"a": "default", "b": "step", "c": "x", "map": {"other": 2}, "file": "t"}
    assert second["data"]["map"] == {"kept": 1}


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("toYaml (dict `b` (list 1 `on`) `a` `x`)", "a: x\nb:\n- 1\n- 'on'\n"),
        ("toYaml `word`", "word\n"),
        ("toYaml .Values.missing", "null\n"),
        (".Values.missing | toYaml", "null\n"),
        ("(fromYaml `a: [1, 2]`).a", [1, 2]),
        ('(fromJson `{"a": "b"}`).a', "b"),
        (
            "list (filebase `a/b.txt`) (filedir `a/b`) (fileclean `a/../c`) (fileext `b.txt`)",
            ["b.txt", "a", "c", ".txt"],
        ),
        ("indexOrDefault `no` (dict `a` (list 7)) `a` 0", 7),
        ("indexOrDefault `no` (dict `a` false) `a`", False),
        ("indexOrDefault `no` .Values `a` `b`", "no"),
        ("indexOrDefault `no` .Values.missing `a`", "no"),
        (".Files.Get `conf/a.ini`", "a=1\n"),
        (".Files.Get `blob` | b64enc | b64dec | b64enc", "/wD+"),
        ("(.Files.Glob `conf/*.ini`).AsConfig", "a.ini: |\n  a=1\n"),
        ("(.Files.Glob `bl*`).AsSecrets", "blob: /wD+\n"),
        (".Files.Glob `conf/**`", {"conf/a.ini": "a=1\n", "conf/deep/b.ini": "b"}),
        ("vault `db` `password`", "hunter2"),
        ("vault `blob` `` | b64enc", "/wD+"),
        ("vault `db` ``", VAULT["mkv/db"]),
    ],
)
async def test_functions(render, expression, expected):
    files = VAULT | {
        "conf/a.ini": "a=1\n",
        "conf/deep/b.ini": "b",
        **dict.fromkeys(("blob", "mkv/blob"), b"\xff\x00\xfe"),
    }
    (obj,) = await render(files | {"t.yaml": HEAD + "value: {{ " + expression + " | toJson }}"})
    assert obj["value"] == expected


async def test_to_toml_reads_back(render):
    value = {"a b": 'say "hi"\n', "table": {"list": [{"n": 1.5}], "on": True}}
    job = JOB + f"  values: {json.dumps({'v': value | {'none': None}})}"
    (obj,) = await render({"job.yaml": job, "t.yaml": HEAD + "value: {{ toToml .Values.v | toJson }}"})
    assert tomllib.loads(obj["value"]) == value


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_files_from_windows_mean_the_same(render, encoding):
    files = {"job.yaml": JOB, "t.yaml": "---\n# nothing\n---\n" + HEAD + "data:\n  a: |\n    {{ 1 }}\n    2\n"}
    (obj,) = await render({name: text.replace("\n", "\r\n").encode(encoding) for name, text in files.items()})
    assert obj["data"] == {"a": "1\n2\n"}


async def test_what_comes_from_the_vault_or_goes_into_a_secret_is_hidden(render, transcript):
    data = f"stringData: {{a: literal}}\ndata: {{b: {base64.b64encode(b'encoded').decode()}}}"
    await render(VAULT | {"t.yaml": HEAD.replace("ConfigMap", "Secret") + data + "\n# {{ vault `db` `password` }}"})
    assert transcript.redact("hunter2 literal encoded") == "(hidden) (hidden) (hidden)"


async def test_an_azure_key_vault_is_asked_off_the_event_loop(render, monkeypatch):
    async def opened(folder, transcript):
        assert (folder / "type").exists()
        return lambda name: asyncio.run(asyncio.sleep(0, VAULT[f"mkv/{name}"]))

    monkeypatch.setattr(azure, "vault_of_addons", opened)
    (obj,) = await render({"mkv/type": "azure-key-vault", "t.yaml": HEAD + "value: {{ vault `db` `password` }}"})
    assert obj["value"] == "hunter2"


async def test_a_missing_value_prints_as_in_go_with_a_warning(render, transcript):
    (obj,) = await render({"t.yaml": HEAD + "value: {{ .Values.typo }}"})
    assert obj["value"] == "<no value>"
    assert "t.yaml (as rendered):4: a key is missing" in transcript.lines[0]


async def test_a_template_that_needs_a_secrets_content_waits_for_it(render):
    template = HEAD + "value: {{ (.Get.secret.ns.s.data.json | b64dec | mustFromJson).a }}"
    assert await render(FETCH | {"t.yaml": template}) == []


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"job.yaml": ""}, "job.yaml: is empty"),
        ({"job.yaml": "steps:\n- a: b\n c: d"}, "job.yaml:3: not valid YAML"),
        ({"job.yaml": "defaults:\n  a:\xa0b\n  c: d"}, "job.yaml:3: .*no-break space"),
        ({"job.yaml": "steps:\n\t- a"}, "job.yaml:2: .*not tabs"),
        ({"job.yaml": f"```yaml\n{JOB}```"}, "Markdown fence"),
        ({"job.yaml": "step: []"}, "job.yaml: steps: is required"),
        ({"job.yaml": "steps: [{tmplt: t.yaml, value: {}}]"}, r"job.yaml: steps\[0\]: .*unknown field value"),
        ({"job.yaml": "steps: [{tmplt: t.yaml, wait: x}]"}, "step 1: needs exactly one of"),
        ({"job.yaml": "steps: []\nprune: {store: {name: a}}"}, "needs both a namespace and a name"),
        ({}, r"job.yaml step 1 \(tmplt: t.yaml\): file: cannot read t.yaml: No such file"),
        ({"t.yaml": "\n{{ if }}"}, "t.yaml.*:2:"),
        ({"t.yaml": "{{ nope }}"}, "nope"),
        ({"t.yaml": "a: b"}, "t.yaml: document 1 has no apiVersion"),
        ({"t.yaml": "{apiVersion: v1, kind: Pod}"}, "metadata.name"),
        ({"t.yaml": HEAD.replace("ConfigMap", "Secret") + "stringData: {pin: 1234}"}, "in quotes"),
        ({"t.yaml": "{{ .Files.Get `nope` }}"}, "cannot read nope"),
        ({"t.yaml": "{{ vault `db` `` }}"}, "set addons.mkv"),
        ({"t.yaml": HEAD + "a: {{ .Get.secret.ns.s.data.a }}"}, "an earlier getSecret"),
        (VAULT | {"t.yaml": "{{ vault `db` `user` }}"}, "db has no field user"),
        (VAULT | {"t.yaml": "{{ vault `type` `user` }}"}, "is not a JSON object"),
        (VAULT | {"mkv/ping-check": "pong\n"}, "remove the white space"),
        (VAULT | {"mkv/type": "safe"}, "must hold file or azure-key-vault"),
        (FETCH | {"get.yaml": "type: getsecret"}, "type must be one of getSecret, setVault"),
        (FETCH | {"get.yaml": "{type: getSecret, name: s, postCondition: eq (}"}, "postCondition"),
        (FETCH | {"get.yaml": "{type: setVault, url: vault, token: root}"}, "url must be like"),
        (FETCH | VAULT | {"t.yaml": "{{ .Get.secret.ns.s.data.a | b64dec }}{{ vault `nope` `` }}"}, "secret nope"),
    ],
)
async def test_a_fault_is_named(render, files, message):
    with pytest.raises(RunError, match=message) as raised:
        await render(files)
    assert not isinstance(raised.value, PassingError)


@pytest.mark.parametrize(
    "files",
    [
        {"job.yaml": "steps: [tmplt: ../outside]"},
        {"job.yaml": "steps: [action: link]"},
        {"t.yaml": "{{ .Files.Get `../outside` }}"},
        {"t.yaml": "{{ .Files.Get `link` }}"},
        {"t.yaml": "{{ .Files.Get .Values.absolute }}"},
        {"t.yaml": "{{ .Files.Glob `../out*` }}"},
        {"t.yaml": "{{ .Files.Glob `li*` }}"},
        {"t.yaml": "{{ .Files.Glob .Values.absolute }}"},
        VAULT | {"t.yaml": "{{ vault `../../outside` `` }}"},
    ],
)
async def test_no_path_or_link_leads_out_of_the_source(render, tmp_path, files):
    (tmp_path / "outside").write_text(HEAD)
    (tmp_path / "tree").mkdir()
    (tmp_path / "tree" / "link").symlink_to(tmp_path / "outside")
    with pytest.raises(RunError, match="leads out of the source"):
        await render(files, absolute=str(tmp_path / "outside"))


@pytest.mark.parametrize("call", ["env `PATH`", "expandenv `$PATH`"])
async def test_templates_cannot_read_the_runners_environment(render, call):
    with pytest.raises(RunError, match="not defined"):
        await render({"t.yaml": "{{ " + call + " }}"})


POD = {
    "metadata": {"generation": 2, "labels": {"a.b/c": "d"}},
    "status": {
        "phase": "Running",
        "containerStatuses": [{"ready": True}, {"ready": False}],
        "conditions": [{"type": "Ready", "status": "True"}, {"type": "Old", "status": "True", "observedGeneration": 1}],
    },
}


@pytest.mark.parametrize(
    ("goal", "is_met"),
    [
        ("condition=ready", True),
        ("condition=Ready=false", False),
        ("condition=Old", False),
        ("condition=Other", False),
        ("jsonpath={.status.phase}=Running", True),
        ("jsonpath='{.status.phase}'=Pending", False),
        ("jsonpath=.status.phase=Running", True),
        ("jsonpath={.status.podIP}", False),
        ("jsonpath={.metadata.generation}=2", True),
        (r"jsonpath={.metadata.labels.a\.b/c}=d", True),
        ("jsonpath={.metadata.labels['a.b/c']}", True),
        ("jsonpath={.status.containerStatuses[0].ready}=true", True),
        ("jsonpath={.status.containerStatuses[*].ready}=true", False),
        ("""jsonpath='{.status.conditions[?(@.type=="Ready")].status}'=True""", True),
        ('jsonpath={.status.conditions[?(@.type=="Gone")].status}=True', False),
    ],
)
def test_what_a_wait_waits_for(goal, is_met):
    (check,) = waits.parse(f"pod/a --for={goal}").checks
    assert (not check(POD)) == is_met


def test_the_flags_of_a_wait_come_in_any_order():
    wait = waits.parse("po --timeout=1m30s -nweb a --for delete b")
    assert (wait.subjects, wait.namespace, wait.seconds) == ((("po", "a"), ("po", "b")), "web", 90)
    wait = waits.parse("-A --for create po,svc -l 'app in (a, b)'")
    assert (wait.subjects, wait.namespace, wait.labels) == ((("po", ""), ("svc", "")), None, "app in (a, b)")


@pytest.mark.parametrize(
    "text",
    [
        "po/a",
        "--for create",
        "--for create po",
        "--for create po/a -l b",
        "--for ready po/a",
        "--for create po/a --timeout 30",
        "--for create po/a --kubeconfig other",
        "--for jsonpath={..a} po/a",
        "--for 'create po/a",
    ],
)
def test_a_bad_wait_shows_a_good_one(text):
    with pytest.raises(RunError, match="Write it like `wait: "):
        waits.parse(text)


def test_the_arguments_of_a_port_forward():
    assert forwarding.parse("vault-0 -n v 8200") == forwarding.Forward("v", "pods", "vault-0", {8200: "8200"})
    assert forwarding.parse("svc/vault 1:http") == forwarding.Forward("", "svc", "vault", {1: "http"})
    with pytest.raises(RunError, match="LOCAL:REMOTE"):
        forwarding.parse("svc/vault")
