"""What a cluster keeps on disk. Both sides read it: whoever gives orders, and the supervisor that follows them."""

import contextlib
import fcntl
import json
import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trimtab.errors import TrimtabError
from trimtab.local import cgroups


@dataclass(frozen=True)
class State:
    """The user's `directory` gets a kubeconfig and one private folder. Nothing else in it is ours."""

    directory: Path

    @property
    def kubeconfig(self) -> Path:
        return self.directory / "kubeconfig"

    @property
    def root(self) -> Path:
        return self.directory / ".trimtab-cluster"

    @property
    def lock(self) -> Path:
        """Locked for as long as the supervisor lives. Unlike a recorded pid, this cannot go stale."""
        return self.root / "lock"

    @property
    def orders(self) -> Path:
        """A FIFO that the supervisor reads."""
        return self.root / "orders"

    @property
    def settings(self) -> Path:
        return self.root / "cluster.json"

    def log(self, process: str) -> Path:
        return self.root / "logs" / f"{process}.log"

    def command(self, process: str) -> Path:
        return self.root / "processes" / f"{process}.json"

    def pid(self, process: str) -> Path:
        return self.root / "processes" / f"{process}.pid"

    def exit(self, process: str) -> Path:
        """Exists once a process has ended by itself."""
        return self.root / "processes" / f"{process}.exit"

    def write(self, name: str | Path, content: str | bytes | Mapping[str, Any]) -> Path:
        """Write a file that only its owner can read, and that is never seen half-written."""
        if isinstance(content, Mapping):
            content = json.dumps(content, indent=2, default=str)
        draft, path = self.root / f".{Path(name).name}.draft", self.root / name
        draft.touch(0o600)
        draft.write_bytes(content.encode() if isinstance(content, str) else content)
        path.parent.mkdir(parents=True, exist_ok=True)
        return draft.replace(path)

    def read_settings(self) -> dict[str, Any]:
        try:
            # The settings name programs to run and cgroups to remove, so they are trusted only from ourselves.
            if self.root.stat().st_uid != os.geteuid():
                raise TrimtabError(f"The cluster in {self.directory} belongs to another user.")
            settings: dict[str, Any] = json.loads(self.settings.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except PermissionError as error:
            raise TrimtabError(f"Cannot look into {self.directory}: {error.strerror}.") from error
        return settings

    def is_running(self) -> bool:
        try:
            with self.lock.open() as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except (FileNotFoundError, NotADirectoryError):
            pass
        return False

    def remove(self, *, keep_directory: bool = False) -> None:
        """Delete our cgroups and files, and the directory too if we made it and it holds no others."""
        settings = self.read_settings()
        cgroups.remove(map(Path, settings.get("cgroups", ())))
        with contextlib.suppress(FileNotFoundError):
            # kubectl rewrites the file, so it is known by its token and not by its bytes.
            if settings and settings["token"].encode() in self.kubeconfig.read_bytes():
                self.kubeconfig.unlink()
        shutil.rmtree(self.root, ignore_errors=True)
        if settings.get("made_directory") and not keep_directory:
            with contextlib.suppress(OSError):
                self.directory.rmdir()
