"""A credential plugin, and a server that says who called it."""

import contextlib
import json
import ssl
import sys

from aiohttp import web

V1 = "client.authentication.k8s.io/v1"

# It notes each request in `calls`, and answers with the file `status`, or with the token that it is told when it asks.
_PLUGIN = f"""#!{sys.executable}
import json, os, pathlib, sys
here = pathlib.Path(__file__).parent
with (here / "calls").open("a") as calls:
    calls.write(os.environ["KUBERNETES_EXEC_INFO"].strip() + "\\n")
if "ask" in sys.argv:
    print(os.environ["QUESTION"], file=sys.stderr, flush=True)
    status = {{"token": sys.stdin.readline().strip() or "unanswered"}}
else:
    status = json.loads((here / "status").read_text())
print(json.dumps({{"apiVersion": "{V1}", "kind": "ExecCredential", "status": status}}))
"""


def write_plugin(folder, status=None, **settings):
    """Returns the `exec` of a kubeconfig in the same folder."""
    (folder / "plugin").write_text(_PLUGIN)
    (folder / "plugin").chmod(0o700)
    if status is not None:
        (folder / "status").write_text(json.dumps(status))
    return {"apiVersion": V1, "command": "./plugin"} | settings


def calls(folder):
    return [json.loads(line) for line in (folder / "calls").read_text().splitlines()]


@contextlib.asynccontextmanager
async def serving(authority, handle=None):
    """HTTPS on loopback. By default it answers with the request's Authorization and its certificate's name."""

    async def who(request):
        subject = dict(part[0] for part in (request.get_extra_info("peercert") or {}).get("subject", ()))
        return web.json_response([request.headers.get("Authorization"), subject.get("commonName")])

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.configure_trust(tls)
    tls.verify_mode = ssl.CERT_OPTIONAL
    runner = web.ServerRunner(web.Server(handle or who), shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
        yield f"https://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()
