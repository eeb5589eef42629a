"""A client that writes 1, 2, 3... to a database's primary, on a new connection each time."""

from tests.support import build
from tests.support.databases import manifests
from tests.support.databases.clients import CLIENTS
from tests.support.databases.running import QueryError
from tests.support.space import eventually
from trimtab.health import pods as health
from trimtab.kube.kinds import POD

_LOOP = """
send() { %s; }
until send "%s" > /dev/null 2>&1; do sleep 0.2; done
n=0
while n=$((n + 1)); do
  sleep 0.2 &
  if said=$(send "%s" 2>&1); then echo "ok $n"; else echo "failed $n $said" | tr '\\n' ' '; echo; fi
  wait
done
"""


class Writer:
    def __init__(self, database, pod):
        self._database, self._pod = database, pod

    @classmethod
    async def start(cls, database):
        """Return once a write was acknowledged."""
        client = CLIENTS[database.engine]
        container = build.container(
            _LOOP % (client.remote, client.prepare, client.write),
            image=database.image,
            env=manifests.variables({"PASSWORD": database.password}),
        )
        spec = {"containers": [container], "terminationGracePeriodSeconds": 0, "restartPolicy": "Never"}
        await database.space.apply(build.manifest(POD, "writer", spec=spec), POD)
        self = cls(database, await database.space.until(POD, health.is_ready, "writer"))
        await eventually(self.acknowledged)
        return self

    async def _logged(self, word):
        log = await self._database.space.client.logs(self._pod, "main", previous=False, lines=10**6, max_bytes=10**8)
        whole_lines = log.split("\n")[:-1]
        return [line.removeprefix(word).strip() for line in whole_lines if line.startswith(word)]

    async def acknowledged(self):
        return set(map(int, await self._logged("ok")))

    async def failures(self):
        """Each write that failed: its number, and what the client said."""
        return await self._logged("failed")

    async def held(self, pod):
        answer = await self._database.query(pod, CLIENTS[self._database.engine].numbers)
        return {int(line.rpartition(":")[2]) for line in answer.split()}

    async def goes_on(self):
        """Wait for a write that starts after now to be acknowledged."""
        under_way = len(await self.acknowledged()) + len(await self.failures()) + 1

        async def is_past():
            return max(await self.acknowledged()) > under_way

        await eventually(is_past)

    async def lost(self):
        """The acknowledged numbers that the primary lacks. The replicas are waited for, and must get the rest."""
        acknowledged = await self.acknowledged()
        kept = acknowledged & await self.held(self._database.primary)

        async def have_arrived():
            return all([kept <= await self.held(pod) for pod in self._database.replicas])

        await eventually(have_arrived, ignoring=QueryError)
        return sorted(acknowledged - kept)
