"""Values against rules, with each engine's spelling."""

import subprocess
import sys

import pytest

from tests.support import samples
from trimtab.changes.files import differences
from trimtab.changes.planning import validation
from trimtab.changes.planning.inspection import Findings
from trimtab.formats import spelling
from trimtab.kubeblocks import cue, feature
from trimtab.kubeblocks.constraint import Constraint
from trimtab.runtime.crd import schema
from trimtab.runtime.failures import InvalidError


def constraint(format, cue_text="", section="", **spec):
    status = {"converted": {"generation": 1, "schema": cue.convert(cue_text)}} if cue_text else {}
    spec |= {"formatterConfig": {"format": format, "iniConfig": {"sectionName": section}}}
    spec |= {"configurationSchema": {"cue": cue_text}} if cue_text else {}
    return Constraint({"metadata": {"name": "c", "generation": 1}, "spec": spec, "status": status})


def refusals(found, text):
    """Of every parameter in the text."""
    settings = found.format.read(text)
    new = [differences.of(found, "cm/file", name, None, setting) for name, setting in settings.items()]
    return [r.text for change in new for r in validation.remarks(change, found, Findings()) if r.refuses]


def refusal(found, name, value):
    return "; ".join(refusals(found, found.format.set("", name, value)))


@pytest.mark.parametrize(
    ("engine", "name", "good", "bad"),
    [
        ("postgresql", "Work_Mem", ["64MB", "64", "1.5GB", "65536 kB", "0x100"], ["64mb", "63", "3TB", "20min", ""]),
        ("postgresql", "checkpoint_timeout", ["300", "20min", "1d", "30000ms"], ["29", "20m", "2d", "64MB"]),
        ("postgresql", "fsync", ["on", "OFF", "true", "0", "yes"], ["maybe", "2"]),
        ("postgresql", "synchronous_commit", ["LOCAL", "false", "1"], ["later"]),
        ("postgresql", "random_page_cost", ["1.1", "4"], ["-1", "nan", "1e999"]),
        ("postgresql", "auto_explain.log_analyze", ["on"], []),
        ("mysql", "max-connections", ["1", "2K"], ["0", "1.5", "many", "1M"]),
        ("mysql", "innodb_buffer_pool_size", ["512M", "1g"], ["1M"]),
        ("mysql", "replicate-do-db", ["shop"], []),
        ("redis", "maxmemory", ["40gb", "0", "1K"], ["20min", "1tb"]),
        ("redis", "maxmemory-policy", ["ALLKEYS-LRU"], ["20min"]),
        ("redis", "appendonly", ["yes"], ["on"]),
        ("redis", "shared_buffers", [], ["512MB"]),
        ("redis", "rename-command FLUSHALL", [""], []),
    ],
)
def test_fault_10_the_built_in_constraints_follow_their_engines_spelling(engine, name, good, bad):
    found = Constraint(feature.built_in_constraint(engine))
    assert [value for value in good if refusal(found, name, value)] == []
    assert [value for value in bad if not refusal(found, name, value)] == []


def test_checking_the_built_in_constraints_does_not_load_the_schema_library():
    """Every operator checks them when it starts, and would keep the library in memory for good."""
    script = """
import asyncio, sys
from trimtab.kubeblocks import feature
for _, obj in feature.FEATURE.built_ins():
    asyncio.run(feature.constraint.examined(obj))
print(*sys.modules)
"""
    assert "jsonschema" not in subprocess.check_output([sys.executable, "-c", script], text=True).split()


@samples.needed
@pytest.mark.parametrize(
    ("cue_file", "file", "format", "good", "bad"),
    [
        (
            "pg14",
            "pg14.conf",
            "properties",
            {"checkpoint_timeout": "300", "shared_buffers": "512MB", "hot_standby_feedback": "on"},
            {"checkpoint_timeout": "2h", "shared_buffers": "64kB", "max_connections": "0", "work_mem": "20min"},
        ),
        (
            "mysql8",
            "wesql.cnf",
            "ini",
            {"general_log": "on", "sql_mode": "ANSI_QUOTES,NO_ZERO_DATE", "innodb-buffer-pool-size": "512M"},
            {"max-connections": "0", "sql_mode": "ANSI_QUOTES,NOPE", "innodb_buffer_pool_size": "1M"},
        ),
        ("redis7", "redis.conf", "redis", {"maxmemory": "40gb"}, {"maxmemory-policy": "20min", "databases": "10001"}),
    ],
    ids=["postgresql", "mysql", "redis"],
)
def test_upstreams_cue_schemas_accept_their_files_and_refuse_bad_values(cue_file, file, format, good, bad):
    folder = samples.ROOT / "reconfigure"
    found = constraint(
        format, (folder / f"schemas/{cue_file}-config-constraint.cue").read_text(), "mysqld" * (format == "ini")
    )
    assert refusals(found, (folder / "configs" / file).read_text()) == []
    assert [name for name, value in good.items() if refusal(found, name, value)] == []
    assert [name for name, value in bad.items() if not refusal(found, name, value)] == []


@samples.needed
def test_our_kinds_have_every_field_of_upstreams_specs():
    ours = {r.kind.resource: dict(samples.fields(schema.of(r.spec))) for r in feature.FEATURE.resources}
    free_form = ("toolsImageSpec", "toolsSetup", "downwardAPI", "elector", "TemplateRef", "legacyRendered")
    for path in sorted((samples.ROOT / "reconfigure/crds").glob("*_[oc][po][sn]*.yaml")):
        (crd,) = samples.parsed(path)
        known = ours[crd["metadata"]["name"]]
        for version in crd["spec"]["versions"]:
            theirs = dict(samples.fields(version["schema"]["openAPIV3Schema"]["properties"]["spec"]))
            in_scope = [
                f
                for f in theirs
                if "opsrequests" not in path.name or f.count(".") == 1 or f.startswith(("spec.reconf", "spec.restart"))
            ]
            assert [f for f in in_scope if f not in known and not any(part in f for part in free_form)] == []


NESTED = """
#Log: {level?: "info" | "debug", "slow-threshold"?: int & >0 @timeDurationResource(1s)}
#App: {log?: #Log, ports?: [...int & <65536], name?: =~"^[a-z]+$", labels?: [string]: int}
"""


def test_a_nested_and_closed_cue_definition():
    status = {"converted": {"generation": 1, "schema": cue.convert(NESTED, "App")}}
    spec = {"formatterConfig": {"format": "yaml"}, "configurationSchema": {"cue": NESTED}}
    found = Constraint({"metadata": {"name": "c", "generation": 1}, "spec": spec, "status": status})
    assert refusals(found, "log: {level: debug, slow-threshold: 2min}\nports: [80]\nname: a\nlabels: {x: 1}") == []
    assert refusal(found, "log.level", "loud") == "log.level: 'loud' is not one of info, debug"
    assert refusal(found, "log.slow-threshold", "0").endswith("use more than 0 (in units of 1s)")
    assert refusal(found, "log.levle", "info").endswith("did you mean log.level?")
    assert all(refusal(found, *pair) for pair in [("ports", "[70000]"), ("name", "A"), ("labels.x", "y")])


@pytest.mark.parametrize(
    ("source", "words"),
    [("a: 1", "has no definition"), ("#A: {a: }", "at line 1"), ('import "example.com/x"\n#A: x.#B', "import failed")],
)
def test_bad_cue_is_explained(source, words):
    with pytest.raises(InvalidError, match=f"spec.configurationSchema.cue: .*{words}"):
        cue.convert(source)


@pytest.mark.parametrize(
    ("static", "dynamic", "reloadable"),
    [(["a"], ["a", "b"], ["b"]), (["a"], [], ["b", "c"]), ([], ["b"], ["b"]), ([], [], [])],
)
def test_which_names_are_dynamic(static, dynamic, reloadable):
    found = constraint("properties", staticParameters=static, dynamicParameters=dynamic)
    assert list(filter(found.is_dynamic, "abc")) == reloadable


@pytest.mark.parametrize(
    ("number", "unit", "shown"), [("8192", "8kB", "64MB"), ("90", "s", "90s"), ("300", "s", "5min"), ("-1", "ms", "-1")]
)
def test_a_live_number_is_shown_with_its_unit(number, unit, shown):
    assert spelling.with_unit(number, {spelling.UNIT: unit}) == shown


@pytest.mark.parametrize(
    ("format", "text"),
    [
        ("redis", "# requirepass hunter2\nrequirepass hunter2-old\nrequirepass hunter2\nuser bob on >hunter2\nhz 10"),
        ("postgresql", "primary_conninfo = 'host=a password=hunter2'\nx.url = 'pg://u:hunter2@h'\nhz = 10"),
        ("yaml", "db:\n  password: |\n    hunter2\n    hunter2\npin: hunter2\nhz: 10"),
        ("xml", '<a><password>hunter2</password>\n<b apiKey="hunter2"/>\n<hz>10</hz></a>'),
        (None, 'token="hunter2"\n{"client_secret": "hunter2"}\nhz 10'),
    ],
)
def test_a_file_is_shown_without_its_secrets(format, text):
    shown = differences.masked_file(format and constraint(format, secretParameters=["pin"]), text)
    assert ("hunter2" in shown, "10" in shown) == (False, True)
