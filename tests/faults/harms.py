"""What a user would feel on the way, whatever the end: deletes, restarts and Terraform's changes."""

from collections import Counter

from tests.faults import faults, state
from tests.faults.exposure import is_copy
from trimtab.changes.history import store
from trimtab.kube import objects
from trimtab.kube.kinds import DEPLOYMENT, POD, REPLICA_SET, SECRET, STATEFUL_SET


class Harms:
    """They are read from what really happened, not from requests: a delete that is repeated in vain harms nobody."""

    def __init__(self, world):
        self._world = world
        self._seen = Counter()
        self._settled = set()
        self._lost_passwords = {}  # by title, those that a restore must bring back
        world.mirror.listeners.append(self._note)

    def settle(self):
        """What exists now is in use. What comes and goes before the next call never was."""
        self._settled = set(map(objects.uid, self._world.mirror.all()))

    def so_far(self):
        journal = self._world.folder / "journal"
        lines = journal.read_text().splitlines() if journal.exists() else ()
        return self._seen + Counter(f"Terraform {line}" for line in lines)

    def _note(self, before, after):
        if self._world.is_lost:
            self._note_lost(before)
            return
        if after and (password := self._lost_passwords.pop(objects.title(after), None)):
            self._seen[f"changed the password in {objects.title(after)}"] += password != _password(after)
        if before is None or before["kind"] == REPLICA_SET.name or is_copy(before):  # a copy goes with its pod
            return
        title = faults.in_any_namespace(objects.title(before))
        if content := store.content_in(before):  # its hash can differ by chance; see `state._whichever_pod_was_asked`
            title = title.replace(content, "REVISION")
        if before["kind"] == POD.name:
            if after is None and self._is_in_use(state.workload_of(before)) | (objects.uid(before) in self._settled):
                self._seen[f"stopped a pod of {state.workload_of(before)}"] += 1
        elif objects.uid(before) not in self._settled:
            return
        elif after is None:
            self._seen[f"deleted {title}"] += 1
        elif before["kind"] in (DEPLOYMENT.name, STATEFUL_SET.name):
            self._seen[f"rolled {title}"] += before["spec"]["template"] != after["spec"]["template"]
        elif before["kind"] == SECRET.name:
            self._seen[f"changed the password in {title}"] += _password(before) != _password(after)

    def _note_lost(self, obj):
        """Until a pod has had a password, another one is as good."""
        if obj and obj["kind"] == POD.name:
            self._lost_passwords |= {objects.title(each): _password(each) for each in self._world.mirror.all(SECRET)}

    def _is_in_use(self, title):
        kind, _, name = title.partition("/")
        workload = kind != POD.name and self._world.mirror.get(self._world.mirror.kinds[kind], name)
        return bool(workload) and objects.uid(workload) in self._settled


def _password(secret):
    return objects.dig(secret, "data", "password")
