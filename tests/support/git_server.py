"""A git server for a pod: `git http-backend` over http and https, and `git upload-pack` over ssh.

Its argument is a folder with the repositories, its keys and its certificate.
"""

import asyncio
import base64
import email
import os
import ssl
import sys
from pathlib import Path
from subprocess import PIPE

import asyncssh
from aiohttp import web

LOGIN = "oauth2:glpat-t0ken"
HTTP, HTTPS, SSH = 8080, 8443, 2222
_TRUSTING = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "safe.directory", "GIT_CONFIG_VALUE_0": "*"}


async def serve(folder):
    async def backend(request):
        if request.headers.get("Authorization") != f"Basic {base64.b64encode(LOGIN.encode()).decode()}":
            return web.Response(status=401, headers={"WWW-Authenticate": "Basic"})
        env = os.environ | _TRUSTING
        env |= {"GIT_PROJECT_ROOT": str(folder), "GIT_HTTP_EXPORT_ALL": "1", "PATH_INFO": request.path}
        env |= {"REQUEST_METHOD": request.method, "QUERY_STRING": request.query_string}
        env |= {"CONTENT_TYPE": request.content_type, "GIT_PROTOCOL": request.headers.get("Git-Protocol", "")}
        git = await asyncio.create_subprocess_exec(folder / "git-http-backend", env=env, stdin=PIPE, stdout=PIPE)
        head, _, body = (await git.communicate(await request.content.read()))[0].partition(b"\r\n\r\n")
        headers = dict(email.message_from_bytes(head))
        return web.Response(status=int(headers.pop("Status", "200")[:3]), headers=headers, body=body)

    async def upload(session):
        repository = folder / session.command.split("'")[1].lstrip("/")
        env = os.environ | _TRUSTING
        git = await asyncio.create_subprocess_exec("git", "upload-pack", repository, env=env, stdin=PIPE, stdout=PIPE)
        await session.redirect(stdin=git.stdin, stdout=git.stdout)
        code = await git.wait()
        await session.stdout.drain()
        session.exit(code)

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "server.pem")
    await (server := web.ServerRunner(web.Server(backend))).setup()
    await web.TCPSite(server, port=HTTP).start()
    await web.TCPSite(server, port=HTTPS, ssl_context=tls).start()
    keys = {"server_host_keys": [str(folder / "host_key")], "authorized_client_keys": str(folder / "user_key.pub")}
    await asyncssh.listen("", SSH, process_factory=upload, encoding=None, **keys)
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(serve(Path(sys.argv[1])))
