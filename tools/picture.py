"""Makes docs/rollback.svg from a bad commit on the real node, which takes root: `python -m tools.picture`."""

import io
import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from rich.console import Console
from rich.text import Text

from trimtab import programs
from trimtab.local import cluster

ROOT = Path(__file__).parents[1]
PICTURE = ROOT / "docs" / "rollback.svg"

_WIDTH = 110
_BAD_COMMIT = """kubectl patch configmap/web -p '{"data": {"ROOT": "/tmpp"}}'"""
_ROLLED_BACK = """jsonpath='{.status.conditions[?(@.type=="Ready")].reason}'=RolledBack"""


class Terminal:
    """Runs commands against one cluster, and records those that it shows."""

    def __init__(self, kubeconfig: Path) -> None:
        self._environment = os.environ | {"KUBECONFIG": str(kubeconfig), "FORCE_COLOR": "1", "NO_COLOR": ""}
        self._programs = {"trimtab": [sys.executable, "-m", "trimtab"], "kubectl": [str(programs.find("kubectl"))]}
        self._console = Console(record=True, width=_WIDTH, file=io.StringIO(), force_terminal=True)

    def run(self, command: str, exit_code: int = 0) -> str:
        done = subprocess.run(self._words(command), timeout=180, **self._options)
        if done.returncode != exit_code:
            sys.exit(f"`{command}` exited with {done.returncode}:\n{done.stdout}")
        return done.stdout

    def show(self, command: str, exit_code: int = 0) -> None:
        self._console.print(Text.assemble(("$ ", "cyan"), (command, "bold cyan")))
        self._console.print(Text.from_ansi(self.run(command, exit_code).rstrip()))

    def comment(self, text: str) -> None:
        self._console.print(Text(f"\n# {text}", "dim italic"))

    def svg(self) -> str:
        """Without the web font, so that it loads nothing."""
        return re.sub(r"\s*@font-face \{.*?\}", "", self._console.export_svg(title="trimtab"), flags=re.DOTALL)

    def _words(self, command: str) -> list[str]:
        program, *arguments = shlex.split(command)
        return self._programs[program] + arguments

    @property
    def _options(self) -> dict:
        return {
            "cwd": ROOT,
            "env": self._environment,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.STDOUT,
            "text": True,
        }


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, cluster.up(Path(folder), cluster.Node.REAL) as local:
        terminal = Terminal(local.kubeconfig)
        terminal.run("trimtab install")
        local.start_operator("--webhook-addr", "127.0.0.1:0")
        terminal.run("trimtab apply -f examples/web.yaml --wait")
        terminal.run("trimtab guard deployment/web --restart")
        terminal.run("kubectl wait guard/web.deployment --for condition=Isolated")
        terminal.show(_BAD_COMMIT)
        terminal.run(f"kubectl wait guard/web.deployment --timeout 2m --for {_ROLLED_BACK}")
        terminal.comment("Trimtab has tried that commit on one extra pod.")
        terminal.show("trimtab why guard/web.deployment", exit_code=1)
        terminal.comment("The two pods that serve never got it.")
        terminal.show("kubectl get pods")
        terminal.show("kubectl get --raw /api/v1/namespaces/default/services/web:http/proxy/")
    PICTURE.write_text(terminal.svg(), encoding="utf-8")


if __name__ == "__main__":
    main()
