"""`trimtab ui`."""

import asyncio
import signal
import threading
import webbrowser

import typer

from trimtab.kube.client import Client
from trimtab.runtime.telemetry import logs
from trimtab.web import server


async def serve(client: Client, port: int, namespace: str | None, *, opens: bool) -> None:
    logs.configure(as_json=False, level="error")
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with server.serving(client, port, namespace) as addresses:
        typer.echo(addresses.for_the_user)
        typer.echo("Whoever has that address acts with your rights. Ctrl-C ends it.", err=True)
        if opens:  # a browser that runs in the terminal would block
            threading.Thread(target=webbrowser.open, args=[addresses.for_a_command_line], daemon=True).start()
        await stop.wait()
