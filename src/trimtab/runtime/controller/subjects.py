"""Finding the object that has a say in a pod, with no request and no search."""

import structlog

from trimtab.kube import objects
from trimtab.kube.client import Client
from trimtab.kube.objects import Key, Object
from trimtab.runtime.cache.informer import Cache
from trimtab.runtime.controller.definition import Admission

log = structlog.get_logger()


class Subjects:
    """An index of a controller's cached objects by their subjects."""

    def __init__(self, admission: Admission, cache: Cache) -> None:
        self._admission = admission
        self._cache = cache
        self._subjects: dict[Key, Key] = {}
        self._keys: dict[Key, set[Key]] = {}
        cache.readers.append(self._index)

    def mutated(self, pod: Object) -> Object | None:
        """Of several objects with the pod's subject, the oldest that alters it decides."""
        return next(filter(None, (self._admission.mutated(obj, pod) for obj in self._for(pod))), None)

    async def why_kept(self, client: Client, pod: Object) -> str | None:
        for obj in self._for(pod):
            if self._admission.why_kept and (why := await self._admission.why_kept(client, obj, pod)):
                return why
        return None

    def _for(self, pod: Object) -> list[Object]:
        subject = Key(objects.namespace(pod), self._admission.subject_of_pod(pod) or "")
        return sorted(filter(None, map(self._cache.get, self._keys.get(subject, ()))), key=objects.age)

    def _index(self, key: Key) -> None:
        if old := self._subjects.pop(key, None):
            self._keys[old].remove(key)
            if not self._keys[old]:
                del self._keys[old]
        try:
            name = self._admission.subject_of(obj) if (obj := self._cache.get(key)) else None
        except Exception:  # one odd object must not end the watch of all
            log.exception("cannot tell an object's subject", object=str(key))
            return
        if name:
            self._subjects[key] = subject = Key(key.namespace, name)
            self._keys.setdefault(subject, set()).add(key)
