"""The token of a kubeconfig's `auth-provider`, of which client-go has only `oidc` left."""

import base64
import json
import os
import shutil
import time
from collections.abc import Sequence
from pathlib import Path

from trimtab.kube import kubeconfig, plugins

_MARGIN_SECONDS = 10  # client-go's, so that kubectl agrees on when a token is due


async def token(files: Sequence[Path], choice: kubeconfig.Choice) -> str:
    """kubectl renews it. A refresh token may work only once, so whoever uses it must also rewrite the kubeconfig."""
    if found := _unexpired(choice.user):
        return found
    if kubectl := shutil.which("kubectl"):
        command = [kubectl, f"--context={choice.context}", "--request-timeout=30s", "get", "--raw=/version"]
        env = os.environ | {"KUBECONFIG": os.pathsep.join(map(str, files))}
        await plugins.output_of(command, env, is_interactive=False)
        if found := _unexpired(kubeconfig.choose(files, choice.context).user):
            return found
    cause = "kubectl could not renew it; log in again" if kubectl else "kubectl renews it; put kubectl on PATH"
    raise choice.user.error(f"its id-token is missing or has expired, and {cause}")


def _unexpired(user: kubeconfig.Entry) -> str | None:
    provider = user.typed(kubeconfig.User).auth_provider
    if not provider or provider.name != "oidc":
        fix = "use exec with your provider's plugin, such as gke-gcloud-auth-plugin or kubelogin"
        raise user.error(f"Kubernetes has removed every auth-provider but oidc; {fix}")
    found = provider.config.get("id-token", "")
    try:
        expires = json.loads(base64.urlsafe_b64decode(found.split(".")[1] + "=="))["exp"]
        return found if expires > time.time() + _MARGIN_SECONDS else None
    except (ValueError, LookupError, TypeError):
        return None
