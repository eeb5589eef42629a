"""The invariant of a guarded workload: at most one isolated pod has ever had a file that is not yet proven."""

from collections import Counter, defaultdict

from tests.support.component import FILE
from trimtab.changes.copies.writing import COPY_FOR
from trimtab.kube import objects
from trimtab.kube.kinds import CONFIG_MAP
from trimtab.kube.objects import dig


def is_copy(obj):
    return obj["kind"] == CONFIG_MAP.name and COPY_FOR in objects.labels(obj)


class Exposure:
    """It looks at every version of every copy. What is proven is the kubelet's to say, and not the operator's."""

    def __init__(self, mirror, kubelet):
        self._kubelet = kubelet
        self._pods = defaultdict(dict)  # by text: their names, by UID
        self._trials = Counter()  # by text, those beyond the first
        self._committed = set()
        self.breach = None
        mirror.listeners.append(self._note)

    def note_restore(self):
        """A trial that was under way begins again."""
        self._trials.update(list(self._pods))

    def note_commit(self, earlier, manifests):
        """A file that is committed again, or with another pod template, is another change with a trial of its own."""
        before, after = (
            [(dig(m, "data", FILE), dig(m, "spec", "template")) for m in each] for each in (earlier, manifests)
        )
        for text in (text for text, _ in after if text and after != before):
            self._trials[text] += text in self._committed
            self._committed.add(text)

    def _note(self, _, after):
        if not (after and is_copy(after)) or (text := dig(after, "data", FILE)) in self._kubelet.proven:
            return
        pods = self._pods[text]
        pods |= {owner["uid"]: owner["name"] for owner in after["metadata"].get("ownerReferences", ())}
        if len(pods) > 1 + self._trials[text]:
            self.breach = self.breach or f"exposed: {' and '.join(pods.values())} have had the unproven {text!r}"
