"""`trimtab ui` as a process, and a real Chromium that looks at it."""

import asyncio
import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from playwright.async_api import async_playwright, expect

from tests.clusters import locked
from tests.support.programs import killed_after, start
from tests.support.space import PATIENCE

_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
_DESK, _PHONE = {"width": 1280, "height": 800}, {"width": 375, "height": 740}


def chromium():
    """The one on PATH. Root on Debian gets it installed."""

    def on_path():
        return next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)

    if not on_path() and os.geteuid() == 0 and shutil.which("apt-get"):
        with locked(Path(tempfile.gettempdir(), "trimtab-chromium.lock")):
            for command in () if on_path() else (["update"], ["install", "-y", "--no-install-recommends", "chromium"]):
                subprocess.run(
                    ["apt-get", *command], check=True, env=os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
                )
    if not on_path():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs chromium on PATH")
    return on_path()


@contextlib.asynccontextmanager
async def served(kubeconfig, *flags):
    """Yields the process, and the address that it has printed."""
    async with killed_after(await start("ui", "--no-open", "--kubeconfig", kubeconfig, *flags)) as process:
        async with asyncio.timeout(PATIENCE):
            address = (await process.stdout.readline()).decode().strip()
        assert address, await process.stderr.read()
        yield process, address
        if process.returncode is None:
            process.terminate()
        assert b"Traceback" not in (said := (await process.communicate())[1]), said.decode()
        assert process.returncode == 0


@contextlib.asynccontextmanager
async def browsing():
    """A tab, in which no script may fail, break the page's policy, or load anything from elsewhere."""
    expect.set_options(timeout=PATIENCE * 1000)
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=await asyncio.to_thread(chromium), args=_QUIET)
        tab, faults = await browser.new_page(viewport=_DESK), []
        tab.set_default_timeout(PATIENCE * 1000)
        tab.on("pageerror", faults.append)
        tab.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        tab.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url))
        yield tab
        await browser.close()
        assert faults == []


async def look(tab, name):
    """It must fit a phone and follow the colour scheme. Pictures go to the folder TRIMTAB_SCREENSHOTS, if set."""
    folder, grounds = os.environ.get("TRIMTAB_SCREENSHOTS"), set()
    for label, size, scheme in (("phone", _PHONE, "dark"), ("dark", _DESK, "dark"), ("light", _DESK, "light")):
        await tab.set_viewport_size(size)
        await tab.emulate_media(color_scheme=scheme)
        if folder:
            await tab.screenshot(path=Path(folder, f"{name}-{label}.png"), full_page=True)
        assert await tab.evaluate("document.documentElement.scrollWidth") <= size["width"], f"{name} on {label}"
        grounds.add(await tab.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(grounds) == 2
