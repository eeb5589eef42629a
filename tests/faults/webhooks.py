"""The real webhooks of operators that come and go in this process."""

import asyncio
import contextlib
import weakref
from unittest import mock

from trimtab.kube import objects, serving
from trimtab.kube.client import Query
from trimtab.kube.kinds import MUTATING_WEBHOOKS, POD
from trimtab.runtime.webhook import certificates, registration, server

_SECONDS = 30  # the most that Kubernetes allows. All plays share one event loop, so an answer can be late
_asked = weakref.WeakSet()  # the clients of the operators that have had a say in a pod


@contextlib.contextmanager
def in_process():
    running, issue, issued = server.running, certificates.issue, []

    def noting(client, webhook, admitter_for):
        def noted(namespace):
            if admitter := admitter_for(namespace):
                _asked.add(client)
            return admitter

        return running(client, webhook, noted)

    async def once(*arguments):
        """Each would cost a process."""
        if not issued:
            issued.append(asyncio.create_task(issue(*arguments)))
        return await asyncio.shield(issued[0])

    with (
        mock.patch.object(server, "running", noting),
        mock.patch.object(certificates, "issue", once),
        mock.patch.object(serving, "READ_SECONDS", _SECONDS),
        mock.patch.object(registration, "TIMEOUT_SECONDS", _SECONDS),
    ):
        yield


async def is_asked(space, client):
    """Whether the API server now asks the operator with that client about new pods."""
    spec = {"containers": [{"name": "probe", "image": "probe"}]}
    await space.client.create(POD, {"metadata": {"namespace": space.name, "name": "probe"}, "spec": spec}, dry_run=True)
    return client in _asked


async def withdraw(space):
    """An operator that is cut off cannot, and its port may soon be somebody else's."""
    for each in await space.client.select(Query(MUTATING_WEBHOOKS)):
        terms = objects.dig(each["webhooks"][0], "namespaceSelector", "matchExpressions", default=())
        if any(term["values"] == [space.name] for term in terms):
            await space.client.delete(MUTATING_WEBHOOKS, each)
