"""Package the chart for a tag: `python -m tools.release TAG IMAGE FOLDER`. It needs only Python and `helm`."""

import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
CHART = ROOT / "charts/trimtab"


def package(tag: str, image: str, folder: Path) -> None:
    """The packaged chart installs `image` by default. Exits if the tag is not the version that the files state."""
    versions = {"pyproject.toml: version": tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]}
    for field, value in re.findall(r"^(version|appVersion): (.*)", (CHART / "Chart.yaml").read_text(), re.MULTILINE):
        versions[f"charts/trimtab/Chart.yaml: {field}"] = value
    if wrong := [f"{where} is {version}" for where, version in versions.items() if f"v{version}" != tag]:
        sys.exit(f"The tag is {tag}, but {', and '.join(wrong)}. Set the version, and tag that commit as vVERSION.")
    with tempfile.TemporaryDirectory() as scratch:
        values = shutil.copytree(CHART, Path(scratch, "trimtab")) / "values.yaml"
        values.write_text(values.read_text().replace("repository: trimtab\n", f"repository: {image}\n"))
        subprocess.run(["helm", "package", values.parent, "--destination", folder], check=True)


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    package(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
