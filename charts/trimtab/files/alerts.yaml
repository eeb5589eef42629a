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
        expr: >-
          max by (kind, namespace, name) (trimtab_object_stalled{job="trimtab", kind!~"OpsRequest|Change"})
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.kind }}/{{ $labels.name }} in {{ $labels.namespace }} needs a person.
            Run `trimtab why {{ $labels.kind | toLower }}/{{ $labels.name }} -n {{ $labels.namespace }}`.
      - alert: TrimtabRolledBack
        expr: >-
          time() - max by (kind, namespace, name)
          (max_over_time(trimtab_object_rollback_timestamp_seconds{job="trimtab"}[15m])) < 900
        labels: {severity: warning}
        annotations:
          summary: >-
            A change to {{ $labels.kind }}/{{ $labels.name }} in {{ $labels.namespace }} failed and was undone.
            Run `trimtab why {{ $labels.kind | toLower }}/{{ $labels.name }} -n {{ $labels.namespace }}`.
      - alert: TrimtabKeepsRepairing
        expr: sum by (kind) (increase(trimtab_drift_repairs_total{job="trimtab"}[15m])) > 20
        labels: {severity: warning}
        annotations:
          summary: Something keeps changing a {{ $labels.kind }} that Trimtab owns. See the Events.
      - alert: TrimtabPlanWaits
        expr: >-
          max by (kind, namespace, name)
          (trimtab_object_stalled{job="trimtab", kind="Environment", reason="AwaitingApproval"})
        for: 1h
        labels: {severity: info}
        annotations:
          summary: >-
            A Terraform plan of Environment/{{ $labels.name }} in {{ $labels.namespace }} waits for approval.
            Run `trimtab env plan {{ $labels.name }} -n {{ $labels.namespace }}`.
      - alert: TrimtabCannotNotify
        # The second half is for the first failure: a counter that starts at 1 shows no increase.
        expr: >-
          sum by (target) (increase(trimtab_notifications_total{job="trimtab", result!="sent"}[15m]) > 0
          or (trimtab_notifications_total{job="trimtab", result!="sent"}
          unless trimtab_notifications_total{job="trimtab"} offset 15m))
        labels: {severity: warning}
        annotations:
          summary: A message did not reach the target {{ $labels.target }}. The operator's log has its title.
