"""The tutorial's commands, taken from the page, do and print what it says."""

import contextlib
import os
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from tests.clusters import require_real_node
from tests.support.programs import ENVIRONMENT
from trimtab import programs

PAGE = Path(__file__).parents[1] / "docs" / "tutorial.md"

_WEBHOOK = "127.0.0.1:9443"
_NEXT = "--- next block ---"
_VARYING = re.compile(r"…|\b[0-9a-f]{8,}(?:-[a-z0-9]{5})?\b")  # cuts, hashes and pods' names


def steps():
    """Each `sh` block, with the `text` block after it, which is some of what it prints."""
    blocks = [token for token in MarkdownIt().parse(PAGE.read_text(encoding="utf-8")) if token.type == "fence"]
    for block, after in zip(blocks, [*blocks[1:], None], strict=True):
        if block.info == "sh":
            yield block.content, after.content if after and after.info == "text" else ""


def script(blocks):
    """One shell, as the reader has. It ends at the first exit code that the page does not announce."""
    strict = (re.sub(r" +# exits with (\d)$", r" && exit 9 || [ $? = \1 ]", block, flags=re.M) for block in blocks)
    return "set -e\n" + f"echo '{_NEXT}'\n".join(strict)


def shows(printed, expected):
    """Whether the expected text is all there, in order, however its lines are wrapped."""
    rest = " ".join(printed.split())
    for part in (" ".join(part.split()) for line in expected.splitlines() for part in _VARYING.split(line)):
        if part not in rest:
            return False
        rest = rest[rest.index(part) + len(part) :]
    return True


@pytest.mark.real_node
@pytest.mark.long
def test_the_tutorial_works_as_written(tmp_path):
    require_real_node()
    commands, outputs = zip(*steps(), strict=True)
    folders = [str(Path(sys.executable).parent), str(programs.find("kubectl").parent), os.environ["PATH"]]
    place = {"cwd": tmp_path, "env": ENVIRONMENT | {"PATH": os.pathsep.join(folders)}}
    with socket.create_server(("127.0.0.1", 0)) as spare:  # another program may have the page's port
        text = script(commands).replace(_WEBHOOK, f"127.0.0.1:{spare.getsockname()[1]}")
    with (log := tmp_path / "transcript").open("w") as file:
        shell = subprocess.Popen(["bash", "-c", text], stdout=file, stderr=file, process_group=0, **place)
    try:
        code = shell.wait()
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
        subprocess.run(["trimtab", "cluster", "down"], capture_output=True, **place)

    transcript = log.read_text(encoding="utf-8")
    assert code == 0, transcript
    for printed, expected in zip(transcript.split(_NEXT), outputs, strict=True):
        assert shows(printed, expected), f"the page has:\n{expected}\nbut it printed:\n{printed}"
