"""The one preview path. `validate` and `render` take it with no cluster, and `diff` and `apply` with one."""

from trimtab.errors import TrimtabError, UsageError
from trimtab.kube.client import Client
from trimtab.kube.errors import ApiError
from trimtab.redaction.objects import ObjectRedactor
from trimtab.views.inputs.problems import ERROR, Input, Problem
from trimtab.views.preview.dry_run import DryRun


class RejectedError(UsageError):
    """The API server would not take all of the manifests."""

    def __init__(self, problems: list[Problem]) -> None:
        super().__init__("nothing was changed")
        self.problems = problems


async def run(inputs: list[Input], cluster: Client | None, namespace: str, dev_image: str | None = None) -> DryRun:
    """The manifests, and all that follows from them."""
    dry_run = await submit(inputs, cluster, namespace, dev_image)
    await dry_run.unfold()
    return dry_run


async def submit(inputs: list[Input], cluster: Client | None, namespace: str, dev_image: str | None = None) -> DryRun:
    """Only the manifests themselves. With a cluster, raises RejectedError if any of them is invalid."""
    dry_run = DryRun(cluster, dev_image)
    for given in sorted(inputs, key=lambda given: given.obj.get("kind") != "Namespace"):  # before what is in them
        if cluster:
            await _ask_the_server(dry_run, given, inputs, namespace)
        elif given.is_whole:  # an invalid one too, so that its other problems show
            await dry_run.give(given, namespace)
    if cluster and (errors := [p for given in inputs for p in given.problems if p.severity == ERROR]):
        raise RejectedError(errors)
    return dry_run


async def _ask_the_server(dry_run: DryRun, given: Input, inputs: list[Input], namespace: str) -> None:
    if given.is_valid and not given.is_whole:
        needs = "a name, whole owner references, and every label, annotation and data value as a string"
        given.add(ERROR, f"metadata: needs {needs}")
    if not given.is_valid:
        return
    try:
        await dry_run.give(given, namespace)
    except ApiError as error:
        said = ObjectRedactor(each.obj for each in inputs).message(str(error))
        given.add(ERROR, f"{error.fields[0]}: {said}" if error.fields else f"{said}{error.advice}")
    except TrimtabError as error:
        if type(error) is not TrimtabError:  # only the plain one says that the kind is not served
            raise
        given.add(ERROR, f"kind: {error}")
