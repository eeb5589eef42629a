groups:
  - name: trimtab
    rules:
      - alert: TrimtabDown
        expr: absent(leader_election_master_status{job="trimtab"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No copy of Trimtab reports. Nothing is changed, repaired or rolled back.
      - alert: TrimtabHasNoLeader
        expr: sum by (name) (leader_election_master_status{job="trimtab"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Nobody holds the Lease {{ $labels.name }}. See the operator's log.
      - alert: TrimtabPassesFail
        expr: sum by (controller) (rate(controller_runtime_reconcile_errors_total{job="trimtab"}[10m])) > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Passes of {{ $labels.controller }} keep failing. See the operator's log.
      - alert: TrimtabIsBehind
        expr: >-
          sum by (name) (workqueue_depth{job="trimtab"} > 0
          and on (instance) max by (instance) (leader_election_master_status{job="trimtab"}) == 1) > 100
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The queue of {{ $labels.name }} stays long. Give the operator more CPU, or add a shard.
      - alert: TrimtabPassIsStuck
        expr: workqueue_longest_running_processor_seconds{job="trimtab"} > 600
        labels: {severity: warning}
        annotations:
          summary: A pass of {{ $labels.name }} has taken over ten minutes.
      - alert: TrimtabObjectIsStalled
        expr: sum by (kind) (trimtab_stalled_objects{job="trimtab", kind!="OpsRequest"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: A {{ $labels.kind }} needs a person. Run `trimtab status -A`.
      - alert: TrimtabRolledBack
        expr: sum by (kind) (increase(trimtab_rollbacks_total{job="trimtab"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A change to a {{ $labels.kind }} failed and was undone. Run `trimtab status -A`.
      - alert: TrimtabKeepsRepairing
        expr: sum by (kind) (increase(trimtab_drift_repairs_total{job="trimtab"}[15m])) > 20
        labels: {severity: warning}
        annotations:
          summary: Something keeps changing a {{ $labels.kind }} that Trimtab owns. See the Events.
      - alert: TrimtabPlanWaits
        expr: sum(trimtab_plans_waiting{job="trimtab"}) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: A Terraform plan waits for approval. Run `trimtab env plan NAME`.
