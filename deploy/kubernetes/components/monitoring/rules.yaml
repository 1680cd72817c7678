# Made from deploy/prometheus/rules.yaml by scripts/copy-alert-rules.sh. Edit that file.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: idmint
spec:
  # For targets with the label job="idmint". The labels "cluster" and "namespace", where there are any,
  # tell one idmint cluster from another.
  groups:
    - name: idmint
      rules:
        - alert: IdmintFrozen
          expr: max by (cluster, namespace, job) (idmint_frozen{job="idmint"}) == 1
          labels:
            severity: critical
          annotations:
            summary: "idmint issues nothing: its store may have lost writes, or a final backup has stopped it."
            runbook: docs/operations.md#idmintfrozen

        - alert: IdmintSplitCluster
          expr: count by (cluster, namespace, job) (group by (cluster, namespace, job, cluster_id) (idmint_cluster_info{job="idmint"})) > 1
          for: 1m
          labels:
            severity: critical
          annotations:
            summary: "The nodes belong to {{ $value }} different clusters, which can issue the same IDs."
            runbook: docs/operations.md#idmintsplitcluster

        # The second half sees a series' first errors, which are no increase.
        - alert: IdmintDamagedState
          expr: |-
            sum by (cluster, namespace, job) (
              increase(idmint_request_errors_total{job="idmint", reason=~"DAMAGED_STATE|COUNTER_.+|DATABASE_UNKNOWN"}[10m]) > 0
              or (
                idmint_request_errors_total{job="idmint", reason=~"DAMAGED_STATE|COUNTER_.+|DATABASE_UNKNOWN"}
                unless last_over_time(idmint_request_errors_total{job="idmint", reason=~"DAMAGED_STATE|COUNTER_.+|DATABASE_UNKNOWN"}[1h] offset 10m)
              )
            )
          labels:
            severity: critical
          annotations:
            summary: "A record or a database counter is damaged or unusable, and calls that need it are refused."
            runbook: docs/operations.md#idmintdamagedstate

        - alert: IdmintNoNodeReady
          expr: |-
            (group by (cluster, namespace, job) (up{job="idmint"}) unless group by (cluster, namespace, job) (idmint_ready{job="idmint"} == 1))
            or absent(up{job="idmint"})
          for: 1m
          labels:
            severity: critical
          annotations:
            summary: "No idmint node is ready."
            runbook: docs/operations.md#idmintnonodeready

        - alert: IdmintNodeDown
          expr: up{job="idmint"} == 0
          for: 3m
          labels:
            severity: warning
          annotations:
            summary: "{{ $labels.instance }} cannot be scraped."
            runbook: docs/operations.md#idmintnodedown

        # A node that service discovery has dropped has no "up" series, but the other members remember it.
        - alert: IdmintMemberMissing
          expr: max by (cluster, namespace, job) (idmint_members_missing{job="idmint"}) > 0
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: "{{ $value }} of the members vanished without a clean stop."
            runbook: docs/operations.md#idmintmembermissing

        - alert: IdmintNodeNotReady
          expr: idmint_ready{job="idmint"} == 0 unless idmint_frozen{job="idmint"} == 1
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: "{{ $labels.instance }} runs, but is not ready."
            runbook: docs/operations.md#idmintnodenotready

        - alert: IdmintJournalFailing
          expr: idmint_journal_failing{job="idmint"} == 1 and idmint_store_connected{job="idmint"} == 1
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: "{{ $labels.instance }} cannot keep its journal, which a recovery would need."
            runbook: docs/operations.md#idmintjournalfailing

        - alert: IdmintStoreDisconnected
          expr: idmint_store_connected{job="idmint"} == 0
          for: 1m
          labels:
            severity: warning
          annotations:
            summary: "{{ $labels.instance }} has no connection to ZooKeeper."
            runbook: docs/operations.md#idmintstoredisconnected

        - alert: IdmintAutonomyRunningOut
          expr: idmint_autonomy_seconds{job="idmint"} < 300 and idmint_store_connected{job="idmint"} == 0
          for: 30s
          labels:
            severity: critical
          annotations:
            summary: "{{ $labels.instance }} has no ZooKeeper, and will refuse calls in {{ $value | humanizeDuration }}."
            runbook: docs/operations.md#idmintautonomyrunningout

        - alert: IdmintStoreSlow
          expr: |-
            histogram_quantile(0.99, sum by (cluster, namespace, job, le) (
              rate(idmint_store_operation_duration_seconds_bucket{job="idmint", operation="commit"}[5m])
            )) > 0.25
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: "Over 1% of writes to the store take more than 250 ms."
            runbook: docs/operations.md#idmintstoreslow

        - alert: IdmintRequestsFailing
          expr: |-
            sum by (cluster, namespace, job) (rate(idmint_request_errors_total{job="idmint", code=~"UNAVAILABLE|INTERNAL"}[5m]))
            / sum by (cluster, namespace, job) (rate(idmint_request_duration_seconds_count{job="idmint"}[5m])) > 0.01
          for: 5m
          labels:
            severity: critical
          annotations:
            summary: "{{ $value | humanizePercentage }} of requests fail through no fault of the callers."
            runbook: docs/operations.md#idmintrequestsfailing

        - alert: IdmintRequestsSlow
          expr: |-
            histogram_quantile(0.99, sum by (cluster, namespace, job, instance, le) (
              rate(idmint_request_duration_seconds_bucket{job="idmint"}[5m])
            )) > 0.1
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: "Over 1% of requests to {{ $labels.instance }} take more than 100 ms."
            runbook: docs/operations.md#idmintrequestsslow

        - alert: IdmintForwardingFailing
          expr: rate(idmint_forwards_total{job="idmint", outcome="issued_here"}[5m]) > 0
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: "{{ $labels.instance }} cannot reach the owners of keyspaces, and issues their IDs out of order."
            runbook: docs/operations.md#idmintforwardingfailing

        - alert: IdmintClockSkew
          expr: abs(idmint_clock_skew_seconds{job="idmint"}) > 2
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: "The clock of {{ $labels.instance }} is {{ $value | humanizeDuration }} from the store's."
            runbook: docs/operations.md#idmintclockskew

        - alert: IdmintFallbackInUse
          expr: idmint_fallback_pools{job="idmint"} > 0 and idmint_store_connected{job="idmint"} == 1
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: "{{ $labels.instance }} has no worker ID, and would not outlive a ZooKeeper outage."
            runbook: docs/operations.md#idmintfallbackinuse

        # One member reports these. last_over_time bridges the gap when another takes over.
        - alert: IdmintWorkerIdsLow
          expr: |-
            min by (cluster, namespace, job, pool) (
              last_over_time(idmint_worker_ids_free{job="idmint"}[5m]) / last_over_time(idmint_worker_ids_capacity{job="idmint"}[5m])
            ) < 0.2
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: "{{ $value | humanizePercentage }} of the worker IDs of {{ $labels.pool }} are free."
            runbook: docs/operations.md#idmintworkeridslow

        - alert: IdmintKeyspaceRunningOut
          expr: min by (cluster, namespace, job, keyspace) (last_over_time(idmint_keyspace_time_left_seconds{job="idmint"}[5m])) < 90 * 86400
          for: 1h
          labels:
            severity: warning
          annotations:
            summary: "Keyspace {{ $labels.keyspace }} runs out in {{ $value | humanizeDuration }}."
            runbook: docs/operations.md#idmintkeyspacerunningout

        - alert: IdmintKeyspaceAlmostOut
          expr: min by (cluster, namespace, job, keyspace) (last_over_time(idmint_keyspace_time_left_seconds{job="idmint"}[5m])) < 3 * 86400
          for: 10m
          labels:
            severity: critical
          annotations:
            summary: "Keyspace {{ $labels.keyspace }} runs out in {{ $value | humanizeDuration }}."
            runbook: docs/operations.md#idmintkeyspacealmostout

        - alert: IdmintIdsAlmostUsedUp
          expr: max by (cluster, namespace, job, keyspace) (last_over_time(idmint_keyspace_ids_used_ratio{job="idmint"}[5m])) >= 0.8
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: "Keyspace {{ $labels.keyspace }} has used {{ $value | humanizePercentage }} of its IDs."
            runbook: docs/operations.md#idmintidsalmostusedup

        - alert: IdmintScopesAlmostFull
          expr: max by (cluster, namespace, job, keyspace) (last_over_time(idmint_keyspace_scopes_used_ratio{job="idmint"}[5m])) >= 0.8
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: "Keyspace {{ $labels.keyspace }} has {{ $value | humanizePercentage }} of the scopes that it may have."
            runbook: docs/operations.md#idmintscopesalmostfull

        - alert: IdmintReceiptsAlmostFull
          expr: max by (cluster, namespace, job, keyspace) (last_over_time(idmint_keyspace_receipts_used_ratio{job="idmint"}[5m])) >= 0.8
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: "The receipts of keyspace {{ $labels.keyspace }} fill {{ $value | humanizePercentage }} of their room."
            runbook: docs/operations.md#idmintreceiptsalmostfull

        - alert: IdmintTooManyKeyspaces
          expr: max by (cluster, namespace, job) (idmint_keyspaces{job="idmint"} / idmint_keyspaces_limit{job="idmint"}) >= 0.8
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: "The cluster has {{ $value | humanizePercentage }} of the keyspaces that it may have."
            runbook: docs/operations.md#idminttoomanykeyspaces

        - alert: IdmintKeyspacesUnreadable
          expr: max by (cluster, namespace, job) (idmint_keyspaces_unreadable{job="idmint"}) > 0
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: "{{ $value }} keyspaces cannot be read."
            runbook: docs/operations.md#idmintkeyspacesunreadable

        - alert: IdmintSurveyStale
          expr: |-
            group by (cluster, namespace, job) (idmint_ready{job="idmint"} == 1)
            unless group by (cluster, namespace, job) (idmint_survey_age_seconds{job="idmint"} < 900)
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: "No node reports worker IDs and time left, so the alerts on them cannot fire."
            runbook: docs/operations.md#idmintsurveystale

        - alert: IdmintMetricsWithheld
          expr: max by (cluster, namespace, job) (idmint_metrics_withheld{job="idmint"}) == 1
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: "Prometheus lacks the right monitor, so the alerts on requests and on scrambled keyspaces cannot fire."
            runbook: docs/operations.md#idmintmetricswithheld
