import pytest

from tests.clusters import locked
from tests.support import terraform
from trimtab import programs


@pytest.fixture(scope="session")
def tofurc(tmp_path_factory):
    for name in ("tofu", "git"):
        programs.own_or_pinned(name)
    folder = tmp_path_factory.getbasetemp().parent / f"providers-{'-'.join(terraform.PROVIDERS.values())}"
    with locked(folder.with_name(f"{folder.name}.lock")):
        return folder / "tofurc" if (folder / "tofurc").exists() else terraform.mirror(folder)


@pytest.fixture
def site(idle, tofurc, tmp_path, monkeypatch):
    monkeypatch.setenv("TF_CLI_CONFIG_FILE", str(tofurc))
    with terraform.opened_at_the_end(tmp_path):
        yield terraform.Site(idle, tmp_path)
