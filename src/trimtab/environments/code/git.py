"""Fetching from git with the real `git`. Credentials lie in a private folder, never on a command line."""

import asyncio
import contextlib
import re
import shlex
import shutil
import tempfile
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote

from trimtab import programs
from trimtab.environments import api, processes
from trimtab.environments.errors import PassingError
from trimtab.redaction import HIDDEN, Redactor

_SECONDS = 300
_HTTP = re.compile(r"(?P<scheme>https?://)(?:(?P<login>[^/]*)@)?(?P<host>[^/@]*)(?P<path>.*)", re.IGNORECASE)
_SSH = re.compile(r"ssh://.*|[^/:]+:(?!//|:).*")
_LOOPBACK = re.compile(r"(localhost|127\.\d+\.\d+\.\d+|\[::1\])(:\d+)?")
# A declared volume belongs to somebody else, whom the administrator trusts.
_CONFIG = "[safe]\ndirectory = *\n[credential]\nhelper = store\n[advice]\ndetachedHead = false\n"


class GitError(PassingError):
    def __init__(self, field: str, problem: str) -> None:
        super().__init__(problem)
        self.field = field  # of the source


def is_ssh(url: str) -> bool:
    return _SSH.fullmatch(url) is not None


def has_key(source: api.Source) -> bool:
    return "PRIVATE KEY" in source.token


def folder_of(url: str) -> str | None:
    """The path, if git would look for the repository on this machine."""
    if url.startswith("file://"):
        return unquote(url.removeprefix("file://"))
    return None if ":" in url.partition("/")[0] else url


def secrets_of(source: api.Source) -> list[str]:
    user, _, password = _login(source).partition(":")
    return [source.token, password or user]


async def tip(source: api.Source) -> str:
    """Something that changes whenever the ref moves. It is much cheaper than a fetch."""
    async with _session(source) as git:
        return await git.run("ls-remote", "--", git.url, source.ref or "HEAD", f"{source.ref}^{{}}")


async def check_out(source: api.Source, into: Path) -> None:
    """Fill the empty folder with the ref's files, and no `.git`."""
    async with _session(source) as git:
        await git.run("init", "--quiet", "--bare", git.repository)
        try:
            await git.run("fetch", "--depth=1", "--no-tags", "--", git.url, source.ref or "HEAD")
            commit = "FETCH_HEAD"
        except GitError:  # an abbreviated commit, or a server that cannot cut history short
            await git.run(
                "fetch", "--tags", "--", git.url, "+refs/heads/*:refs/heads/*", "HEAD" if not source.ref else ""
            )
            commit = source.ref or "FETCH_HEAD"
        try:
            await git.run("rev-parse", "--verify", f"{commit}^{{commit}}")
        except GitError:
            branches = (await git.run("for-each-ref", "--count=10", "--format=%(refname:short)", "refs/heads")).split()
            problem = f"{git.url} has no branch, tag or commit {source.ref or 'HEAD'}"
            raise GitError("ref", f"{problem}; its branches include {', '.join(branches) or '(none)'}") from None
        await git.run(f"--work-tree={into}", "checkout", "--force", f"{commit}^{{commit}}")


@dataclass(frozen=True, slots=True)
class _Git:
    program: Path
    url: str
    home: Path
    env: dict[str, str]
    redactor: Redactor

    @property
    def repository(self) -> str:
        return self.env["GIT_DIR"]

    async def run(self, *arguments: str) -> str:
        try:
            async with asyncio.timeout(_SECONDS):
                command = [str(self.program), *filter(None, arguments)]
                done = await processes.run(command, cwd=self.home, env=self.env, grace=1)
        except TimeoutError:
            raise GitError("url", f"{self.url} did not answer within {_SECONDS} s") from None
        if done.code:
            said = " ".join(self.redactor.text(done.err).replace("fatal: ", "").split("\n\n")[0].split())
            # How long it took would make each failure a new one.
            said = re.sub(r" after \d+ ms", "", said).replace(str(self.home), "~")
            if re.search("Authentication failed|could not read (Username|Password)|Permission denied|error: 403", said):
                raise GitError("token", f"{self.url} refuses access; give a token that it accepts")
            if "Host key verification failed" in said:
                raise GitError("knownHosts", f"lacks the key of {self.url}; add what `ssh-keyscan` prints for the host")
            raise GitError("url", f"cannot fetch {self.url}: {said}")
        return done.out


@contextlib.asynccontextmanager
async def _session(source: api.Source) -> AsyncIterator[_Git]:
    program = await asyncio.to_thread(programs.own_or_pinned, "git")
    home = Path(tempfile.mkdtemp(prefix="trimtab-git-"))
    try:
        yield _prepared(program, source, home)
    finally:
        await asyncio.to_thread(shutil.rmtree, home, ignore_errors=True)


def _prepared(program: Path, source: api.Source, home: Path) -> _Git:
    def private(name: str, text: str) -> str:
        (home / name).touch(0o600)
        (home / name).write_text(text)
        return str(home / name)

    url, env = source.url, processes.minimal_environment(home)
    env |= {
        "GIT_DIR": str(home / "repository"),
        "GIT_CONFIG_GLOBAL": private("config", _CONFIG),
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_TERMINAL_PROMPT": "0",
        "GIT_ALLOW_PROTOCOL": "https:http:ssh:git" if folder_of(url) is None else "file",
        "LANG": "C",
    }
    if "SSL_CERT_FILE" in env:
        env["GIT_SSL_CAINFO"] = env["SSL_CERT_FILE"]
    if parts := _HTTP.fullmatch(url):
        url = parts["scheme"] + parts["host"] + parts["path"]
        user, _, password = _login(source).partition(":")
        if user:
            login = f"{quote(user, safe='')}:{quote(password, safe='')}"
            private(".git-credentials", f"{parts['scheme']}{login}@{parts['host']}\n")
    elif is_ssh(url):
        # ssh finds ~/.ssh through the password file, whatever HOME is, so everything has to be named.
        options = {
            "IdentityFile": private("key", source.token.strip().replace("\r\n", "\n") + "\n"),
            "UserKnownHostsFile": private("known_hosts", source.known_hosts),
            "IdentitiesOnly": "yes",
            "StrictHostKeyChecking": "yes",
            "BatchMode": "yes",
        }
        env["GIT_SSH_COMMAND"] = shlex.join(["ssh", "-F", "none", *(f"-o{k}={v}" for k, v in options.items())])
    return _Git(program, url, home, env, Redactor(secrets_of(source), mask=HIDDEN))


def _login(source: api.Source) -> str:
    """A token never crosses a network in the clear. A login in the URL itself is the user's own choice."""
    parts = _HTTP.fullmatch(source.url)
    if parts is None:
        return ""
    is_safe = parts["scheme"].lower() == "https://" or _LOOPBACK.fullmatch(parts["host"])
    return source.token.strip() if source.token and is_safe else unquote(parts["login"] or "")
