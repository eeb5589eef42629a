"""Images of the real engine, made from Apache KIE's released artifacts and laid out as its own images are.

Maven resolves everything beforehand, since pods have no network. The archives are kept in the cache.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

from tests.clusters import locked
from trimtab import programs
from trimtab.local import images
from trimtab.runtime import names
from trimtab.workflows.render.pod import DEV_ROOT

DEV, GITOPS = "sonataflow-devmode:10.1.0", "sonataflow-app:10.1.0"

_POM = Path(__file__).with_name("pom.xml")
_JAVAS = range(17, 22)  # the releases that this Quarkus runs on
_JAVA_HOME, _MAVEN_HOME = "/usr/lib/jvm/java", "/usr/share/maven"
_HOME, _PROJECT = "/home/kogito", DEV_ROOT.removesuffix("/src/main/resources")
_ENVIRONMENT = {
    "JAVA_HOME": _JAVA_HOME,
    "PATH": f"{_JAVA_HOME}/bin:{_MAVEN_HOME}/bin:/bin",
    "JAVA_TOOL_OPTIONS": "-Dfile.encoding=UTF-8",
}
_LAUNCH = b"""#!/bin/sh
export MAVEN_OPTS=-XX:TieredStopAtLevel=1  # Maven only launches the engine, so optimising it is wasted work
exec mvn -B --offline -Dquarkus.http.host=0.0.0.0 -Dquarkus.analytics.disabled=true \\
  -Dquarkus.test.continuous-testing=disabled clean compile quarkus:dev
"""
# The engine reads these only while an image is built.
_FOR_THE_BUILD = """\
kogito.events.grouping=true
kogito.persistence.type=jdbc
kogito.persistence.proto.marshaller=false
quarkus.datasource.db-kind=postgresql
"""


def dev() -> Path:
    """It has no workflow, and builds whatever is mounted."""

    def build(project: Path, archive: Path) -> None:
        # quarkus:go-offline misses what the launcher needs. So launch, with a JVM that only prints its version.
        _maven(project, "clean", "compile", "quarkus:dev", "-Ddebug=false", "-Djvm.args=-version")
        files = _java() | {
            "/etc/passwd": f"root:x:0:0::/root:/bin/sh\nkogito:x:1001:0::{_HOME}:/bin/sh\n".encode(),
            _HOME: images.Folder(0o777),
            _PROJECT: images.Folder(0o777),
            f"{_PROJECT}/pom.xml": _POM,
            DEV_ROOT: images.Folder(),
            f"{_HOME}/launch/run-app-devmode.sh": _LAUNCH,
            f"{_HOME}/.m2/repository": _repository(),
            _MAVEN_HOME: programs.own_or_pinned("mvn").resolve().parents[1],
        }
        command = [f"{_HOME}/launch/run-app-devmode.sh"]
        images.build(DEV, archive, files=files, command=command, env=_ENVIRONMENT, user="1001", workdir=_PROJECT)

    return _cached("dev", {}, build)


def gitops(resources: Mapping[str, str]) -> Path:
    """It contains these files of `src/main/resources`, and keeps its instances in PostgreSQL."""

    def build(project: Path, archive: Path) -> None:
        _maven(project, "-Pgitops", "compile", "quarkus:build")
        files = _java() | {
            "/etc/passwd": b"root:x:0:0::/root:/bin/sh\ndefault:x:185:0::/home:/bin/sh\n",
            "/deployments": project / "target" / "quarkus-app",
        }
        command = ["java", "-jar", "/deployments/quarkus-run.jar"]
        images.build(
            GITOPS, archive, files=files, command=command, env=_ENVIRONMENT, user="185", workdir="/deployments"
        )

    return _cached("gitops", {"application.properties": _FOR_THE_BUILD, **resources}, build)


def _cached(kind: str, resources: Mapping[str, str], build: Callable[[Path, Path], None]) -> Path:
    folder = _repository().parent
    folder.mkdir(parents=True, exist_ok=True)
    recipe = [_POM.read_text(), Path(__file__).read_text(), resources, str(_java_home())]
    archive = folder / f"{kind}-{names.digest(recipe)}.tar"
    with locked(folder / ".lock"):
        if archive.exists():
            return archive
        print(f"Building the engine's {kind} image with Maven", file=sys.stderr)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            project = Path(scratch)
            shutil.copy(_POM, project)
            for name, text in resources.items():
                path = project / "src/main/resources" / name
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text)
            build(project, project / "image.tar")
            for outdated in folder.glob(f"{kind}-*.tar"):
                outdated.unlink()
            return (project / "image.tar").rename(archive)


def _repository() -> Path:
    """Our own, so that the dev image gets nothing of the user's other projects."""
    return programs.cache() / "sonataflow" / "repository"


def _maven(project: Path, *arguments: str) -> None:
    options = ["-B", "-ntp", f"-Dmaven.repo.local={_repository()}", "-Dquarkus.analytics.disabled=true"]
    options += ["-Dmaven.artifact.threads=16", "-Daether.dependencyCollector.impl=bf"]  # to fetch several at once
    done = subprocess.run(
        [programs.own_or_pinned("mvn"), *options, *arguments],
        cwd=project,
        env=os.environ | {"JAVA_HOME": str(_java_home())},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise RuntimeError(f"`mvn {' '.join(arguments)}` failed:\n{done.stdout[-4000:]}{done.stderr[-1000:]}")


def _java_home() -> Path:
    """That of the JDK on PATH if the engine runs on it, else of the pinned one."""
    home = programs.own_or_pinned("javac").resolve().parents[1]
    release = home / "release"
    found = re.search(r'^JAVA_VERSION="(\d+)', release.read_text(), re.MULTILINE) if release.exists() else None
    return home if found and int(found[1]) in _JAVAS else programs.find("javac").resolve().parents[1]


def _java() -> dict[str, images.Content]:
    """The JDK, which compiles the code that the engine generates, and the libraries that it links."""
    home, files = _java_home(), {}
    for program in ("bin/java", "lib/server/libjvm.so"):
        files |= images.libraries(home / program, f"{_JAVA_HOME}/{Path(program).parent}")
    # The PostgreSQL that the dev engine unpacks for its Data Index links these parts of the C library too.
    libc = next(path for path in map(Path, files) if path.name == "libc.so.6")
    files |= {str(path): path for path in map(libc.with_name, ("libdl.so.2", "libpthread.so.0", "librt.so.1"))}
    paths = (path for part in ("bin", "conf", "lib") for path in sorted((home / part).rglob("*")))
    return files | {f"{_JAVA_HOME}/{p.relative_to(home)}": p for p in paths if p.is_file() and p.name != "src.zip"}
