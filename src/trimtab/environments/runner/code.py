"""Which files of a source are inputs of a plan. An approval outlasts a change to any other."""

from collections import defaultdict
from pathlib import Path

import msgspec

from trimtab.environments.code import sources

_CONFIGURATION = (".tf", ".tf.json", ".tofu", ".tofu.json")
_ALSO_READ = (".tfvars", ".tfvars.json")
_MAX_SEARCHED_BYTES = 2**20


def configuration(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.name.endswith(_CONFIGURATION) and path.is_file())


def fingerprints(tree: Path, main: Path) -> dict[str, str]:
    """The modules in use, and every file whose name they mention, such as a provisioner's script and what that calls.

    It is called after `init`, so the modules and the versions of the providers are known.
    """
    modules = _modules(main)
    waiting = [path for folder in modules for path in configuration(folder)]
    waiting += [path for path in main.iterdir() if path.name.endswith(_ALSO_READ) and path.is_file()]
    unmentioned: dict[bytes, list[Path]] = defaultdict(list)
    for path in {path for top in (tree, *modules) for path in sources.files(top)} - set(waiting):
        if path.is_file() and not path.name.endswith(_CONFIGURATION):
            unmentioned[path.name.encode(errors="replace")].append(path)

    found = {}
    while waiting:
        path = waiting.pop()
        if path.name != "trimtab_backend.tf.json":
            found[str(path).removeprefix(str(tree))] = sources.fingerprint(path.resolve()).decode()
        with path.open("rb") as file:
            text = file.read(_MAX_SEARCHED_BYTES)
        for name in [name for name in unmentioned if name in text]:
            waiting += unmentioned.pop(name)
    lock = main / ".terraform.lock.hcl"
    versions = (
        [line for line in lock.read_text().splitlines() if "provider " in line or " version " in line]
        if lock.exists()
        else []
    )
    return found | {"providers": "".join(versions)}


def _modules(main: Path) -> set[Path]:
    listing = main / ".terraform" / "modules" / "modules.json"
    entries = msgspec.json.decode(listing.read_bytes())["Modules"] if listing.exists() else []
    return {main, *((main / entry["Dir"]).resolve() for entry in entries)}
