"""Real database servers as plain processes, on loopback. The profiles' tests and the catalog generator use them.

Each has process and user namespaces of its own, so a profile sees it alone, as it would in a container.
"""

import asyncio
import contextlib
import os
import re
import socket
import subprocess
import tempfile
from pathlib import Path

from tests.support.programs import as_input
from tests.support.space import eventually
from trimtab import programs
from trimtab.kube.pods import Result
from trimtab.profiles import PROFILES
from trimtab.profiles.container import Container
from trimtab.profiles.errors import UnavailableError

PINNED = {
    "postgresql": programs.CONDA["postgres"],
    "mysql": programs.CONDA["mysqld"],
    "mariadb": "mariadbd",  # Debian's, which has one release
    "redis": programs.CONDA["redis-server"],
    "valkey": programs.CONDA["valkey-server"],
}
OLDER = {
    "postgresql": "postgresql==14.23",
    "mysql": "mysql-server==8.0.33",
    "redis": "redis-server==6.2.6",
    "valkey": "valkey-server==9.0.3",
}
SPEAK_RESP = ("redis", "valkey")
ADDRESS = "127.0.0.2"  # stands for the pod's
PASSWORD = "s3cret pass'word"

_FORKS = {"mariadb": "MYSQL", "valkey": "REDIS"}
_PIPES = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
_OWN_WORLD = "unshare --user --map-user=65534 --map-group=65534 --pid --fork --kill-child --mount-proc"


class Server:
    def __init__(self, name, package, folder):
        self.name, self.folder = name, folder
        self.prefix = (
            programs.find(package).parents[1] if package in programs.DEBIAN else programs.conda_prefix(package)
        )
        self.file, self.data = folder / "conf" / PROFILES[name].main_file, folder / "data"
        self.file.parent.mkdir()
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port = port = str(listener.getsockname()[1])
        clients = [programs.find("mysql").parent] if name == "mysql" else []
        self.environment = {
            "PATH": os.pathsep.join(
                map(str, [self.prefix / "bin", self.prefix / "sbin", *clients, "/usr/bin", "/bin"])
            ),
            "LD_LIBRARY_PATH": programs.library_path(self.prefix),
            "HOME": str(folder),
            "PGHOST": str(folder),
            "MYSQL_UNIX_PORT": str(folder / "socket"),
            **dict.fromkeys(("PGPORT", "MYSQL_PORT_NUMBER", "REDIS_PORT_NUMBER"), port),
            **dict.fromkeys(("POSTGRES_PASSWORD", "MYSQL_ROOT_PASSWORD"), PASSWORD),
        }
        if name in _FORKS:  # it gets only the variables that have its own name
            origin, own = _FORKS[name], name.upper()
            self.environment = {re.sub(f"^{origin}_(?!UNIX)", f"{own}_", k): v for k, v in self.environment.items()}
        self.world = self.process = None
        self.command = []

    def profile(self, *texts, shell=None):
        """A new one, as each pass makes."""
        container = Container(shell or self.shell, ADDRESS, tuple(map(str, self.command)))
        return PROFILES[self.name](container, [*texts, self.file.read_text()])

    def mounted(self):
        return {str(path): path.read_text() for path in self.file.parent.rglob("*") if path.is_file()}

    async def shell(self, command, stdin=""):
        with as_input(stdin.encode()) as file:
            process = await self._spawn(command, **_PIPES | {"stdin": file})
        out, err = await process.communicate()
        return Result(process.returncode, out.decode(errors="replace"), err.decode(errors="replace"))

    async def must(self, *command, stdin=""):
        result = await self.shell(command, stdin)
        assert result.code == 0, result.err
        return result.out.strip()

    async def ask(self, text):
        """SQL, or a command for Redis."""
        client = await self.profile().client()
        if self.name in SPEAK_RESP:
            return (await client.commands(text.split()))[0]
        return await (client.query(f"{text};") if self.name == "postgresql" else client.execute(text))

    async def start(self):
        with (self.folder / "log").open("w") as log:
            self.process = await self._spawn(self.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

        async def answers():
            assert self.process.returncode is None, (self.folder / "log").read_text()
            with contextlib.suppress(UnavailableError):
                return not (await self.profile().member()).is_busy

        await eventually(answers)

    async def stop(self):
        await self.must("sh", "-c", 'kill -s "$0" "$1"', *self._stopping((await self.profile().process()).pid))
        await self.process.wait()

    def _stopping(self, pid):
        return "INT" if self.name == "postgresql" else "TERM", str(pid)

    async def _spawn(self, command, **options):
        enter = ["nsenter", "-t", self.world, "-U", "-p", "-m", "--preserve-credentials", f"--wd={self.folder}"]
        return await asyncio.create_subprocess_exec(*map(str, [*enter, *command]), env=self.environment, **options)


async def _postgresql(server, primary):
    hba = server.file.with_name("pg_hba.conf")
    hba.write_text("local all all trust\nhost all all all scram-sha-256\nhost replication all all scram-sha-256\n")
    server.file.write_text(
        f"listen_addresses = '127.0.0.1,{ADDRESS}'\nport = {server.port}\nunix_socket_directories = '{server.folder}'\n"
        f"hba_file = '{hba}'\nshared_buffers = 8MB\n"
    )
    (server.folder / "password").write_text(PASSWORD)
    if primary:
        copy = ["pg_basebackup", "-NR", "-c", "fast", "-h", ADDRESS, "-p", primary.port, "-U", "postgres"]
        await server.must("env", f"PGPASSWORD={PASSWORD}", *copy, "-D", server.data)
    else:
        await server.must("initdb", "-N", "-U", "postgres", "-E", "UTF8", "--pwfile=password", server.data)
    server.command = ["postgres", "-D", server.data, f"--config-file={server.file}"]
    await server.start()


async def _mysql(server, primary):
    server.file.write_text(
        f"[mysqld]\ndatadir={server.data}\nport={server.port}\nbind-address=127.0.0.1,{ADDRESS}\nmysqlx=0\n"
        f"innodb_redo_log_capacity=8M\nserver_id={server.port}\n"
    )
    accounts = (f'{verb} USER root@"{host}" IDENTIFIED BY "{PASSWORD}";' for verb, host in _ROOTS)
    (server.folder / "init.sql").write_text("\n".join([*accounts, 'GRANT ALL ON *.* TO root@"%";']))
    server.command = ["mysqld", f"--defaults-file={server.file}"]
    quick = ["--innodb-flush-method=nosync", "--skip-log-bin", f"--init-file={server.folder}/init.sql"]
    await server.must(*server.command, "--initialize-insecure", *quick)
    await server.start()
    if primary:
        await server.ask(
            f"CHANGE REPLICATION SOURCE TO SOURCE_HOST='{ADDRESS}', SOURCE_PORT={primary.port}, SOURCE_USER='root', "
            f'SOURCE_PASSWORD="{PASSWORD}", GET_SOURCE_PUBLIC_KEY=1, SOURCE_SSL=0, SOURCE_CONNECT_RETRY=1; '
            "START REPLICA"
        )


async def _mariadb(server, primary):
    server.file.write_text(
        f"[mysqld]\ndatadir={server.data}\nport={server.port}\nbind-address=127.0.0.1,{ADDRESS}\nlog_bin=binlog\n"
        f"innodb_log_file_size=8M\nserver_id={server.port}\nskip_name_resolve\n"
    )
    accounts = [f'{verb} USER root@"{host}" IDENTIFIED BY "{PASSWORD}";' for verb, host in _ROOTS]
    (server.folder / "init.sql").write_text(
        "\n".join(["FLUSH PRIVILEGES;", *accounts, 'GRANT ALL ON *.* TO root@"%";'])
    )
    server.command = ["mariadbd", f"--defaults-file={server.file}"]
    own = [f"--basedir={server.prefix}", f"--extra-file={server.folder}/init.sql", "--auth-root-socket-user=root"]
    await server.must("mariadb-install-db", server.command[1], *own, "--skip-test-db", "--skip-log-bin")
    await server.start()
    if primary:
        await server.ask(
            f"CHANGE MASTER TO MASTER_HOST='{ADDRESS}', MASTER_PORT={primary.port}, MASTER_USER='root', "
            f'MASTER_PASSWORD="{PASSWORD}", MASTER_CONNECT_RETRY=1; START SLAVE'
        )


async def _redis(server, primary):
    server.data.mkdir()
    server.file.write_text(
        f'port {server.port}\nbind 127.0.0.1 {ADDRESS}\ndir {server.data}\nsave ""\nrepl-diskless-sync-delay 0\n'
        f'requirepass "{PASSWORD}"\nmasterauth "{PASSWORD}"\n'
    )
    server.command = [
        f"{server.name}-server",
        server.file,
        *(["--replicaof", ADDRESS, primary.port] if primary else []),
    ]
    await server.start()


_ROOTS = (("ALTER", "localhost"), ("CREATE", "%"))
_SET_UP = {"postgresql": _postgresql, "mysql": _mysql, "mariadb": _mariadb, "redis": _redis, "valkey": _redis}


@contextlib.asynccontextmanager
async def running(name, package, primary=None):
    """With a `primary`, it is that one's replica."""
    with tempfile.TemporaryDirectory() as folder:
        server = await asyncio.to_thread(Server, name, package, Path(folder))
        # The namespace, and all in it, ends when this process's input does: also with a killed test run.
        holder = await asyncio.create_subprocess_exec(*_OWN_WORLD.split(), "sh", "-c", "echo; exec cat", **_PIPES)
        try:
            assert await holder.stdout.readline(), await holder.stderr.read()
            children = Path(f"/proc/{holder.pid}/task/{holder.pid}/children")
            server.world = (await asyncio.to_thread(children.read_text)).strip()
            await _SET_UP[name](server, primary)
            yield server
        finally:
            with contextlib.suppress(UnavailableError, AssertionError):
                await server.stop()  # killed, PostgreSQL would leave its shared memory behind
            holder.stdin.close()
            await holder.wait()
            if server.process:
                await server.process.wait()
