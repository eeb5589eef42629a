"""Secrets in the target cluster: those that a job applies, and the action `getSecret`."""

from trimtab import templates
from trimtab.environments.addons import functions, watching
from trimtab.environments.addons.actions import GetSecret
from trimtab.environments.errors import RunError
from trimtab.environments.transcript import Transcript
from trimtab.kube.client import Client
from trimtab.kube.kinds import SECRET
from trimtab.kube.objects import Object

SECONDS = 120


def normalized(secret: Object) -> Object:
    """With `stringData` moved to `data`. The server would never remove a key that was applied as the former."""
    for field in ("data", "stringData"):
        entries = secret.get(field, {})
        if not isinstance(entries, dict) or not all(isinstance(value, str) for value in entries.values()):
            raise RunError(f"the Secret's {field} must be a map of strings; put its values in quotes")
    encoded = {key: functions.b64enc(text) for key, text in secret.get("stringData", {}).items()}
    rest = {key: value for key, value in secret.items() if key != "stringData"}
    return rest | {"data": secret.get("data", {}) | encoded} if encoded else rest


def check(action: GetSecret) -> None:
    """Find a fault of syntax now. Later, one could not be told from a key that the Secret has yet to get."""
    if not action.name or not action.namespace:
        raise RunError("name and namespace must not be empty")
    if action.post_condition:
        templates.render("postCondition", "{{if false}}{{" + action.post_condition + "}}{{end}}", {}, functions.ALL)


async def get(action: GetSecret, client: Client, transcript: Transcript) -> Object:
    title = f"Secret {action.namespace}/{action.name}"

    def lack(found: list[Object]) -> str:
        if not found:
            return f"there is no {title}"
        transcript.redactor.hide_secret(found[0])
        return "" if _meets(found[0], action.post_condition) else f"{title} does not meet {action.post_condition}"

    query = watching.named(SECRET, action.namespace, action.name)
    return (await watching.until(client, query, lack, SECONDS, transcript))[0]


def _meets(secret: Object, condition: str) -> bool:
    try:
        return (
            not condition or templates.render("postCondition", "{{" + condition + "}}", secret, functions.ALL) == "true"
        )
    except templates.TemplateError:
        return False
