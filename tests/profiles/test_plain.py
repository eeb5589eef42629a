"""Profiles as objects, and which edits their reload reaches."""

import subprocess

import pytest

from trimtab.kube import objects
from trimtab.profiles.plain import api, reach, staging
from trimtab.profiles.plain.reach import Edit
from trimtab.runtime.failures import InvalidError

BUILT_IN = {objects.name(obj): api.checked(obj) for obj in api.built_in()}
HUP = {"processes": ["x"], "reload": {"signal": "HUP"}}


@pytest.mark.parametrize(
    ("spec", "problem"),
    [
        (HUP, "a delivered signal shows nothing"),
        (HUP | {"confirm": {"exitCode": True}}, "a delivered signal shows nothing"),
        (HUP | {"confirm": {"log": "("}}, "spec.confirm.log: is no regular expression"),
        (HUP | {"confirm": {"log": "x", "timeout": "soon"}}, "is no duration"),
        ({"reload": {"signal": "HUP", "byItself": True}}, "exactly one"),
    ],
)
def test_mistakes(spec, problem):
    with pytest.raises(InvalidError, match=problem):
        api.checked({"spec": spec})


@pytest.mark.parametrize(
    ("name", "path", "new", "command", "why"),
    [
        ("nginx", "/etc/nginx/conf.d/a.conf", "gzip on;", "nginx", None),
        ("nginx", "/etc/nginx/templates/a", "gzip on;", "nginx", "a is read only at start"),
        ("nginx", "/etc/nginx/nginx.conf", "load_module x.so;", "nginx", "load_module is read only at start"),
        ("nginx", "/etc/nginx/conf.d/a.in", "", "envsubst < /etc/nginx/conf.d/a.in > /tmp/a; nginx", "rendered"),
        ("pgbouncer", "/etc/pgbouncer/p.ini", "pool_mode = session", "pgbouncer /etc/pgbouncer/p.ini", None),
        ("pgbouncer", "/etc/pgbouncer/p.ini", "listen_port = 1", "pgbouncer /etc/pgbouncer/p.ini", "listen_port is"),
    ],
)
def test_edits_that_need_a_restart(name, path, new, command, why):
    given = command.rpartition(";")[2].split()[1:]
    found = reach.obstacle(BUILT_IN[name], Edit(path, b"", new.encode()), path.rpartition("/")[0], [command], given)
    assert found is None if why is None else why in found


def test_the_staged_copy_leads_to_itself_copies_no_key_and_is_removed(tmp_path):
    folder, root = tmp_path / "a.b #$(x)", tmp_path / "scratch"
    (folder / "..data").mkdir(parents=True)
    (folder / "main").write_text(f"include {folder}/part; keep {folder}-other/x /mnt{folder}\n")
    (tmp_path / "beside").mkdir()
    (tmp_path / "beside/file").touch()
    for name in ("key", "gone", "part"):
        (folder / name).write_text("old\n")
    files = {f"{folder}/part": f"\xff{folder}".encode("latin-1"), f"{folder}/gone": None, f"{folder}/empty": b""}
    arguments, lines = staging.given(str(root), [str(folder)], files)
    look = 'cd "$ROOT$roots"; ls -A; cat main part; test -L key && test -f ../beside/file'
    done = subprocess.run(
        ["sh", "-c", staging.SCRIPT + look, "sh", *arguments], input=lines.encode(), capture_output=True
    )
    main = f"include {root}{folder}/part; keep {folder}-other/x /mnt{folder}"
    assert (done.returncode, done.stdout.decode("latin-1")) == (
        0,
        f"empty\nkey\nmain\npart\n{main}\n\xff{root}{folder}",
    )
    assert ((folder / "part").read_text(), root.exists(), (tmp_path / "beside/file").exists()) == ("old\n", False, True)
