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

from trimtab import programs, waiting
from trimtab.environments import api, processes
from trimtab.environments.code import commits, submodules
from trimtab.environments.code.commits import Commit, Log
from trimtab.environments.errors import PassingError
from trimtab.redaction import HIDDEN, Redactor

_SECONDS = 300
_TO_ANSWER = 30  # with its refs. Until then the status cannot say what is wrong
_HTTP = re.compile(r"(?P<scheme>https?://)(?:(?P<login>[^/]*)@)?(?P<host>[^/@]*)(?P<path>.*)", re.IGNORECASE)
_SSH = re.compile(r"ssh://.*|[^/:]+:(?!//|:).*")
_LOOPBACK = re.compile(r"(localhost|127\.\d+\.\d+\.\d+|\[::1\])(:\d+)?")
# A declared volume belongs to somebody else, whom the administrator trusts.
_CONFIG = "[safe]\ndirectory = *\n[credential]\nhelper = store\n[advice]\ndetachedHead = false\n"


class GitError(PassingError):
    def __init__(self, field: str, problem: str) -> None:
        super().__init__(problem)
        self.field = field  # of the source


@dataclass(frozen=True, slots=True)
class Checkout:
    log: Log
    submodules: dict[str, api.Source]  # by their folders, which are still empty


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
        return await git.run("ls-remote", "--", git.url, source.ref or "HEAD", f"{source.ref}^{{}}", seconds=_TO_ANSWER)


async def check_out(source: api.Source, into: Path, base: str = "") -> Checkout:
    """Fill the empty folder with the ref's files, and no `.git`. `base` is the commit from which the log starts."""
    depth = f"--depth={commits.MAX_LISTED + 2 if base else 1}"
    async with _session(source) as git:
        await git.run("init", "--quiet", "--bare", git.repository)
        head = await _fetch(git, source.ref, depth)
        await git.run(f"--work-tree={into}", "checkout", "--force", head.id)
        log = await _log(git, head, base, depth) if base else Log(head)
        has_submodules = not source.skip_submodules and (into / ".gitmodules").is_file()
        return Checkout(log, await _submodules(git, source, head) if has_submodules else {})


async def _fetch(git: "_Git", ref: str, depth: str) -> Commit:
    try:
        await git.run("fetch", depth, "--no-tags", "--", git.url, ref or "HEAD")
        commit = "FETCH_HEAD"
    except GitError:  # an abbreviated commit, or a server that cannot cut history short
        await git.run("fetch", "--tags", "--", git.url, "+refs/heads/*:refs/heads/*", "" if ref else "HEAD")
        commit = ref or "FETCH_HEAD"
    try:
        return commits.parse(await git.run("log", "-1", commits.FORMAT, f"{commit}^{{commit}}", "--"))[0]
    except GitError:
        branches = (await git.run("for-each-ref", "--count=10", "--format=%(refname:short)", "refs/heads")).split()
        problem = f"{git.url} has no branch, tag or commit {ref or 'HEAD'}"
        raise GitError("ref", f"{problem}; its branches include {', '.join(branches) or '(none)'}") from None


async def _log(git: "_Git", head: Commit, base: str, depth: str) -> Log:
    try:
        if not (await git.run("rev-list", "-1", "--ignore-missing", "--end-of-options", base)).strip():
            await git.run("fetch", depth, "--no-tags", "--", git.url, base)
        printed = await git.run("log", f"-{commits.MAX_LISTED + 1}", commits.FORMAT, head.id, f"^{base}", "--")
    except GitError:  # the history was rewritten, or it is another repository
        return Log(head, base)
    found = commits.parse(printed)
    return Log(head, base, tuple(found[: commits.MAX_LISTED]), has_more=len(found) > commits.MAX_LISTED)


async def _submodules(git: "_Git", source: api.Source, head: Commit) -> dict[str, api.Source]:
    urls = submodules.declared(await git.run("config", "--null", "--list", "--blob", f"{head.id}:.gitmodules"))
    entries = re.findall(r"(?:^|\0)160000 commit (\w+)\t([^\0]*)", await git.run("ls-tree", "-rdz", head.id))
    return {path: submodules.source(source, urls[path], commit) for commit, path in entries if path in urls}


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

    async def run(self, *arguments: str, seconds: int = _SECONDS) -> str:
        try:
            async with asyncio.timeout(seconds):
                command = [str(self.program), *filter(None, arguments)]
                done = await processes.run(command, cwd=self.home, env=self.env, grace=1)
        except TimeoutError:
            raise GitError("url", f"{self.url} did not answer within {seconds} s") from None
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
    program = await waiting.in_thread(programs.own_or_pinned, "git")
    home = Path(tempfile.mkdtemp(prefix="trimtab-git-"))
    try:
        yield _prepared(program, source, home)
    finally:
        await waiting.in_thread(shutil.rmtree, home, ignore_errors=True)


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
    if not (token := source.token.strip()) or not is_safe:
        return unquote(parts["login"] or "")
    if ":" in token:
        return token
    # GitHub's apps and GitLab's OAuth tokens need these names. Their other tokens take any.
    named = unquote(parts["login"] or "").partition(":")[0]
    return f"{named or ('x-access-token' if token.startswith(('gh', 'github_')) else 'oauth2')}:{token}"
