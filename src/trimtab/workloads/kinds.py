"""The kinds of OAM."""

from trimtab.kube.kinds import Kind

GROUP = "core.oam.dev"


def _kind(name: str, *short_names: str, namespaced: bool = True) -> Kind:
    return Kind(f"{GROUP}/v1alpha2", name, f"{name.lower()}s", short_names, namespaced)


WORKLOAD = _kind("ContainerizedWorkload", "cw")
COMPONENT = _kind("Component")
APPLICATION = _kind("ApplicationConfiguration", "appconfig")
SCALER_TRAIT = _kind("ManualScalerTrait")
AUTOSCALER_TRAIT = _kind("HorizontalPodAutoscalerTrait")
VOLUME_TRAIT = _kind("VolumeTrait")
CANARY_TRAIT = _kind("CanaryTrait")
VOLUME_CLAIM = _kind("VolumeClaim")
HEALTH_SCOPE = _kind("HealthScope")
WORKLOAD_DEFINITION = _kind("WorkloadDefinition", namespaced=False)
TRAIT_DEFINITION = _kind("TraitDefinition", namespaced=False)
SCOPE_DEFINITION = _kind("ScopeDefinition", namespaced=False)

TRAITS = (SCALER_TRAIT, AUTOSCALER_TRAIT, VOLUME_TRAIT, CANARY_TRAIT)
MEMBERS = (WORKLOAD, *TRAITS, VOLUME_CLAIM)  # what most applications are made of
DEFINITIONS = (WORKLOAD_DEFINITION, TRAIT_DEFINITION, SCOPE_DEFINITION)
