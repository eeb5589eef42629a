"""Saying that an object which only accompanies a chart has no effect."""

from trimtab.kube.objects import Object
from trimtab.kubeblocks.api.companions import WHY_NO_EFFECT
from trimtab.runtime.controller.context import Context
from trimtab.runtime.preview import Preview, PreviewContext
from trimtab.runtime.status import Outcome, State


async def reconcile(context: Context) -> Outcome:
    return Outcome(State.READY, "NoEffect", _note(context.obj), unsupported=(f"spec: {_note(context.obj)}",))


async def preview(context: PreviewContext) -> Preview:
    return Preview(unsupported=(f"spec: {_note(context.obj)}",))


def _note(obj: Object) -> str:
    return f"has no effect, since {next(why for kind, why in WHY_NO_EFFECT.items() if kind.name == obj['kind'])}"
