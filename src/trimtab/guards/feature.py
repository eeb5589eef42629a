"""The feature, as the rest of the program sees it."""

import dataclasses

from trimtab.changes import targets
from trimtab.changes.api import CHANGE, GUARD, GuardSpec, GuardStatus
from trimtab.changes.controller import engine
from trimtab.changes.copies import admission, keeper
from trimtab.changes.resources import CHANGES
from trimtab.guards import controllers, defaults, previews, profiles
from trimtab.guards.guard import WorkloadGuard
from trimtab.guards.settings import GuardSettings
from trimtab.kube.kinds import CONFIG_MAP, SECRET
from trimtab.profiles.plain import api as plain
from trimtab.runtime.feature import Column, Controller, Feature, Resource
from trimtab.runtime.permissions import Permission
from trimtab.runtime.status import Status

FEATURE = Feature(
    name="guards",
    resources=(
        Resource(
            kind=GUARD,
            description="The rules by which a workload's files are changed, the overrides on them, and their state.",
            spec=GuardSpec,
            status=GuardStatus,
            preview=previews.of_guard,
            follows=(CONFIG_MAP, SECRET, *targets.KINDS.values()),
            columns=(
                Column("Workload", ".spec.workloadRef.name"),
                Column("Revision", ".status.liveRevision", "integer"),
            ),
        ),
        dataclasses.replace(CHANGES, preview=previews.of_change),
        Resource(
            kind=plain.PROFILE,
            description="How to recognise one program, check its files, reload it, and confirm that this took.",
            spec=plain.ProfileSpec,
            status=Status,
            preview=profiles.preview,
        ),
    ),
    controllers=(
        Controller(
            kind=GUARD,
            reconcile=controllers.reconcile,
            owns=engine.OWNS,
            reads=(plain.PROFILE,),
            finalize=controllers.finalize,
            needs_finalizer=controllers.is_changing,
            last_rollback=controllers.last_rollback,
            admission=admission.of(WorkloadGuard),
        ),
        keeper.controller(GUARD, defaults.is_guarded),
        *(
            Controller(
                kind,
                defaults.reconcile,
                attached={GUARD: defaults.workload_of},
                concerns=defaults.concerns,
                admission=defaults.FIRST_PODS,
            )
            for kind in targets.KINDS.values()
        ),
        Controller(CHANGE, controllers.hand_over, reads=(GUARD,), selector=lambda settings: controllers.UNCLAIMED),
        Controller(plain.PROFILE, profiles.reconcile),
    ),
    built_ins=lambda: [(plain.PROFILE, obj) for obj in plain.built_in()],
    settings=GuardSettings,
    permissions=(*engine.PERMISSIONS, Permission(GUARD, ("create", "delete"))),  # default ones
)
