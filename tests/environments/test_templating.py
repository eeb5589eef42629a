import json
import os
import subprocess
import sys
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trimtab import programs
from trimtab.environments import api
from trimtab.environments.errors import RunError
from trimtab.environments.spec import hcl
from trimtab.environments.spec.templating import render_all
from trimtab.runtime.crd import models

ROUTES = [
    {"name": "out", "addressPrefix": "0.0.0.0/0", "nextHopType": "VirtualAppliance", "nextHopInIPAddress": "10.0.0.4"},
    {"name": "in", "addressPrefix": "10.0.0.0/8", "nextHopType": "VnetLocal"},
]
SPEC = {
    "infra": {
        "envName": "test",
        "budget": {"deleteLimit": 0},
        "source": {"url": "/code"},
        "aad": {"tenantID": "tenant"},
        "az": {"subscription": [{"id": "12"}], "vnetCIDR": "10.0.0.0/24", "dns": ["a", "b"], "routes": ROUTES},
        "x": {"zone": "west", "app.io/owner": "ann"},
        "vars": {"ours": 1},
    },
    "clusters": [
        {
            "name": "one",
            "infra": {"pools": {"b": {"vmSize": "big", "scale": 2}, "a": {}}, "az": {"sku": "Paid"}},
            "addons": {"mkv": "vault"},
        }
    ],
}
CLUSTER = "(index .Clusters 0)"


@pytest.fixture
def tree(tmp_path):
    (tmp_path / "tree/main").mkdir(parents=True)
    return tmp_path / "tree"


def run(tree):
    spec = models.decode(SPEC, api.EnvironmentSpec, "spec")
    render_all(tree / "main", tree, spec.infra, spec.clusters, {"REGION": "north"})


def rendered(tree, source):
    (tree / "main/a.tf.tmplt").write_bytes(source if isinstance(source, bytes) else source.encode())
    run(tree)
    return (tree / "main/a.tf").read_bytes().decode()


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("{{ .Infra.EnvName | upper }} {{ .Infra.X.zone }}", "TEST west"),
        ("{{ .Infra.Source.URL }} {{ .Infra.AAD.TenantID }} {{ .Infra.AZ.VNetCIDR }}", "/code tenant 10.0.0.0/24"),
        ("{{ range .Infra.AZ.Subscription }}{{ .ID }}{{ end }} {{ .Infra.AZ.DNS }}", "12 [a b]"),
        ("{{ range .Clusters }}{{ .Infra.AZ.SKU }} {{ .Addons.MKV }} {{ .Addons.Jobs }}{{ end }}", "Paid vault []"),
        (f"{{{{ range $k, $p := {CLUSTER}.Infra.Pools }}}}{{{{ $k }}}}{{{{ $p.Scale }}}}{{{{ end }}}}", "a0b2"),
        ("[{{ .Infra.Source.Type }}{{ .Infra.AZ.Outbound }}] {{ .Infra.AZ.SubnetNewbits }}", "[] 0"),
        ('{{ .Infra.Budget.DeleteLimit }} {{ kindIs "invalid" .Infra.Budget.AddLimit }}', "0 true"),
        ("{{ range .Clusters }}{{ with .Infra.AZ.LogAnalyticsWorkspace }}x{{ end }}{{ end }}", ""),
        ('{{ .Infra.X.none }} [{{ index .Infra.X "none" }}] {{ index (dict) "none" }}', "<no value> [] <no value>"),
        ('{{ eq (index .Infra.X "none") "" }} {{ .Infra.X.none | default "d" }}', "true d"),
        (f'{{{{ (index {CLUSTER}.Infra.Pools "none").Scale }}}}', "0"),
        (f"{{{{ if {CLUSTER}.Infra.X }}}}some{{{{ end }}}}", ""),
        ("{{ (deepCopy .Infra).EnvName }}", "test"),
        ("{{ toJson .Infra.AZ.Subscription }} {{ toJson .Infra.Budget }}", '[{"id":"12"}] {"deleteLimit":0}'),
        ('{{ env "REGION" }} [{{ env "PATH" }}] {{ expandenv "$REGION[${PATH}]" }}', "north [] north[]"),
        ("{{ toHCL .Infra.EnvName }}", '"test"\n'),
        ('{{ toHCL (list "a") }}{{ toHCL (list) }}{{ toHCL .Infra.AZ.DNS }}', '["a"]\n[]\n[\n  "a",\n  "b",\n]\n'),
        ("{{ toHCL .Infra.X }}", '"app.io/owner" = "ann"\nzone = "west"\n'),
        ('{{ toHCL (dict "b" true "a" (dict "c" 1)) }}', "a = {\n  c = 1\n}\nb = true\n"),
        ("{{ toHCL .Infra.AZ.Subscription }}", '[{\n  Name = ""\n  ID = "12"\n}]\n'),
        (
            "{{ index .Infra.AZ.Routes 1 | toHCL }}",
            'name = "in"\naddress_prefix = "10.0.0.0/8"\nnext_hop_type = "VnetLocal"\n',
        ),
        ('{{ toHCL .Infra.AZ.Routes | contains `next_hop_in_ip_address = "10.0.0.4"` }}', "true"),
        ("\ufeffé {{ .Infra.EnvName }}\r\n", "é test\r\n"),
        ("é {{ .Infra.EnvName }}".encode("utf-16"), "é test"),
    ],
)
def test_templates_follow_go(tree, source, expected):
    assert rendered(tree, source) == expected


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ("{{ .Infra.envName }}", "no field envName; did you mean EnvName"),
        ("{{ .Values }}", "no field Values; use one of Infra, Clusters"),
        ("{{ .Infra.Vars }}", "no field Vars"),
        ("{{ .Infra.Source.KnownHosts }}", "no field KnownHosts"),
        (f"{{{{ {CLUSTER}.Infra.AZ.LogAnalyticsWorkspace.Name }}}}", "Name is read from a value that is unset"),
        ("{{ index .Clusters 1 }}", "no item 1 among 1"),
        ("{{ toHCL .Infra.X.none }}", "the value is missing"),
        ("{{ nothing }}", "nothing"),
        ("{{ if }}", ""),
    ],
)
def test_a_failure_names_the_file_and_the_line(tree, source, problem):
    with pytest.raises(RunError, match=rf" main/a\.tf\.tmplt.*(:|line )2\b.*{problem}"):
        rendered(tree, "\n" + source)
    assert not (tree / "main/a.tf").exists()


def test_another_encoding_is_refused(tree):
    with pytest.raises(RunError, match=r"main/a\.tf\.tmplt:2: is not UTF-8 text"):
        rendered(tree, "\né".encode("latin-1"))


def test_only_templates_under_main_are_rendered_and_into_private_files(tree):
    for name in ("main/deep/a.tmplt", "main/.terraform/modules/b.tmplt", "c.tmplt", "main/deep/a"):
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).write_text("{{ 1 }}")
    run(tree)
    assert list(tree.rglob("[abc]")) == [tree / "main/deep/a"]
    assert (tree / "main/deep/a").read_text() == "1"
    assert (tree / "main/deep/a").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("link", ["main/b.tmplt", "main/a.tf"])
def test_no_link_leads_out_of_the_source(tree, link):
    outside = tree.with_name("outside")
    outside.write_text("private")
    (tree / link).symlink_to(outside)
    with pytest.raises(RunError, match=f"{link} leads out of the source"):
        rendered(tree, "text")
    assert outside.read_text() == "private"
    assert not (tree / "main/b").exists()


def test_a_folder_in_the_way_is_reported(tree):
    (tree / "main/a.tf").mkdir()
    with pytest.raises(RunError, match=r"cannot write main/a\.tf"):
        rendered(tree, "text")


def test_code_without_templates_does_not_import_the_engine(tree):
    script = (
        "import pathlib, sys; from trimtab.environments import api;"
        "from trimtab.environments.spec import templating; here = pathlib.Path.cwd();"
        "templating.render_all(here, here, api.Infra(), [], {}); assert 'gotpl' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tree, check=True)


def test_opentofu_reads_back_what_to_hcl_writes(tmp_path):
    texts = {"for", "null", "true", "1", "", "a-b", "${a}", "$${a}", "$$${", "%{if}", "%%{", "$%{", "\\${", "a\n"}
    pieces = st.sampled_from(["$", "%", "{", "}", "~", '"', "\\", "\n", "u0041"]) | st.characters(codec="utf-8")

    @settings(max_examples=500, deadline=None, database=None)
    @given(st.lists(pieces, max_size=8).map("".join))
    def collect(text):
        texts.add(unicodedata.normalize("NFC", text))  # as OpenTofu does to every string

    collect()
    value = [{text: [text, {"n": [1.5, -2, True, None]}]} for text in sorted(texts)]
    (tmp_path / "main.tf").write_bytes(f'output "all" {{\n{hcl.dumps({"value": value})}}}\n'.encode())
    for command in (["apply", "-auto-approve"], ["output", "-json", "all"]):
        done = subprocess.run(
            [programs.find("tofu"), *command], cwd=tmp_path, env={"PATH": os.defpath}, capture_output=True
        )
        assert done.returncode == 0, done.stderr.decode()
    assert json.loads(done.stdout) == value
