"""A real HashiCorp Vault, in memory and on loopback."""

import contextlib
import secrets
import socket
import subprocess
import time
from dataclasses import dataclass

import hvac

from tests.support.space import PATIENCE
from trimtab import programs


@dataclass(frozen=True)
class Vault:
    url: str
    token: str
    ca: str = ""  # in PEM, if it speaks TLS

    @property
    def client(self):
        return hvac.Client(self.url, self.token, verify=False)


@contextlib.contextmanager
def running(folder, *, tls=False):
    """A dev server, with a KV version 2 engine at secret/. It blocks while it starts, and may download Vault."""
    folder.mkdir(parents=True, exist_ok=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    token, log = secrets.token_hex(8), folder / "vault.log"
    mode = ["-dev-tls", f"-dev-tls-cert-dir={folder}"] if tls else ["-dev"]
    command = [programs.find("vault"), "server", *mode, "-dev-no-store-token", f"-dev-listen-address={address}"]
    env = {"HOME": str(folder), "VAULT_DEV_ROOT_TOKEN_ID": token}
    with log.open("w") as output, subprocess.Popen(command, env=env, stdout=output, stderr=output) as server:
        try:
            deadline = time.monotonic() + PATIENCE
            while "Root Token:" not in log.read_text():  # printed once it is unsealed and its engines are mounted
                assert server.poll() is None, log.read_text()
                assert time.monotonic() < deadline, log.read_text()
                time.sleep(0.05)
            ca = (folder / "vault-ca.pem").read_text() if tls else ""
            yield Vault(f"{'https' if tls else 'http'}://{address}", token, ca)
        finally:
            server.kill()
