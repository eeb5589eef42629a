"""Kinds that only accompany upstream's charts. They are installed so that `helm install` works."""

from trimtab.kube.kinds import Kind
from trimtab.runtime.crd.models import OpenModel


def _kind(group: str, name: str) -> Kind:
    return Kind(f"{group}.kubeblocks.io/v1alpha1", name, f"{name.lower()}s", namespaced=False)


WHY_NO_EFFECT = {
    _kind("dataprotection", "ActionSet"): "Trimtab makes no backups",
    _kind("apps", "BackupPolicyTemplate"): "Trimtab makes no backups",
    _kind("apps", "ComponentClassDefinition"): "a component gets its size from its own resources",
}


class CompanionSpec(OpenModel):
    """Whatever upstream takes. None of it has an effect."""
