"""Serving the webhook. Whatever goes wrong here, the operator goes on, and pods are created as they are."""

import asyncio
import contextlib
import functools
from collections.abc import AsyncIterator, Awaitable, Callable

import structlog

from trimtab.errors import TrimtabError
from trimtab.kube import serving
from trimtab.kube.client import Client
from trimtab.runtime.settings import Webhook
from trimtab.runtime.webhook import certificates, registration, review
from trimtab.runtime.webhook.renewal import Renewal

log = structlog.get_logger()

FIRST_PAUSE, LONGEST_PAUSE = 0.5, 60.0


@contextlib.asynccontextmanager
async def running(client: Client, webhook: Webhook, admitter_for: review.AdmitterFor) -> AsyncIterator[None]:
    task = asyncio.create_task(_persist(lambda: _serve(client, webhook, admitter_for)))
    try:
        yield
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)


async def _serve(client: Client, webhook: Webhook, admitter_for: review.AdmitterFor) -> None:
    tls = certificates.server_context()
    async with serving.serving(*webhook.address, tls, lambda body: review.answer(body, admitter_for)) as port:
        log.info("serving the webhook", port=port)
        if webhook.service:
            await _persist(Renewal(client, webhook.service, tls).keep)
        else:
            await _persist(functools.partial(registration.keep, client, webhook, port, tls))


async def _persist(attempt: Callable[[], Awaitable[None]]) -> None:
    pause = FIRST_PAUSE
    while True:
        try:
            await attempt()
        except (TrimtabError, OSError) as error:
            log.warning("cannot set up the webhook", error=str(error), retry_in=pause)
        except Exception:
            log.exception("the webhook crashed", retry_in=pause)
        await asyncio.sleep(pause)
        pause = min(pause * 2, LONGEST_PAUSE)
