"""The feature, as the rest of the program sees it."""

import dataclasses
from typing import TYPE_CHECKING

from trimtab.changes import resources, targets
from trimtab.changes.api import CHANGE, GUARD, GuardSpec, GuardStatus
from trimtab.changes.copies import admission, keeper
from trimtab.changes.resources import CHANGES
from trimtab.guards import defaults, profiles
from trimtab.guards.guard import WorkloadGuard
from trimtab.guards.settings import GuardSettings
from trimtab.kube.kinds import CONFIG_MAP, SECRET
from trimtab.profiles.plain import api as plain
from trimtab.runtime import marks
from trimtab.runtime.deferring import Deferred
from trimtab.runtime.feature import Column, Controller, Feature, Resource
from trimtab.runtime.permissions import Permission
from trimtab.runtime.status import Status

if TYPE_CHECKING:
    from trimtab.guards import controllers, previews
else:
    controllers = Deferred("trimtab.guards.controllers")
    previews = Deferred("trimtab.guards.previews")

_UNCLAIMED = f"!{marks.MANAGED}"  # once a Change has a Guard, that reports on it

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
            owns=resources.OWNS,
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
        Controller(CHANGE, controllers.hand_over, reads=(GUARD,), selector=lambda settings: _UNCLAIMED),
        Controller(plain.PROFILE, profiles.reconcile),
    ),
    built_ins=lambda: [(plain.PROFILE, obj) for obj in plain.built_in()],
    settings=GuardSettings,
    permissions=(*resources.PERMISSIONS, Permission(GUARD, ("create", "delete"))),  # default ones
)
