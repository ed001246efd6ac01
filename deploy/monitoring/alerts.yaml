# Prometheus rules. They expect a job named "varve" that scrapes /@varve/metrics.
groups:
  - name: varve
    rules:
      - alert: VarveDown
        expr: up{job="varve"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer"
      - alert: VarveStorageDropsSamples
        expr: increase(varve_storage_dropped_events_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "Storage {{ $labels.storage }} on {{ $labels.instance }} is not storing samples"
          description: "`varve status` names the cause, such as a full disk."
      - alert: VarveHistoryLostBeforeReplication
        expr: increase(varve_replication_undelivered_history_events_total[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "Retention on {{ $labels.instance }} drops history that another replica lacks"
          description: "Bring the replica back, lengthen the retention, or `varve forget` the replica."
      - alert: VarveVolumeLags
        expr: varve_storage_spool_lag_seconds > 300
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.storage }} on {{ $labels.instance }} is over 5 minutes behind with its uploads"
          description: "Samples wait on the local disk. `varve status` names the cause."
      - alert: VarveQueriesFail
        expr: rate(varve_storage_failed_queries_total[5m]) > 0.05 * rate(varve_storage_queries_total[5m])
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 5% of the queries to {{ $labels.storage }} on {{ $labels.instance }} fail"
      - alert: VarveStorageDamaged
        expr: varve_storage_damaged == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.storage }} on {{ $labels.instance }} holds damaged data, and has not repaired itself"
          description: "Check the disk, and run `varve verify --repair`."
      - alert: VarveQuorumsFail
        expr: >-
          rate(varve_quorum_failed_writes_total[5m]) > 0.05 * rate(varve_quorum_writes_total[5m])
          or rate(varve_quorum_failed_reads_total[5m]) > 0.05 * rate(varve_quorum_reads_total[5m])
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 5% of the acknowledged writes or quorum reads on {{ $labels.instance }} fail"
      - alert: VarveReplicaUnreachable
        expr: varve_replica_reachable == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot reach replica {{ $labels.replica }} of {{ $labels.storage }}"
      - alert: VarveReplicasDoNotConverge
        expr: varve_replica_unsettled == 1 or varve_replication_mismatches > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Replicas of {{ $labels.storage }} on {{ $labels.instance }} cannot align"
          description: "`varve status` names the replica, and the setting if one differs."
      - alert: VarveReplicaDoesNotCount
        expr: varve_replication_counts == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.storage }} on {{ $labels.instance }} has not joined its group, and is in no quorum"
      - alert: VarveClockSkew
        expr: abs(varve_replica_clock_skew_seconds) > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The clocks of {{ $labels.instance }} and node {{ $labels.node }} differ by more than the drift limit"
      - alert: VarveSubscriberStalled
        expr: increase(varve_transport_dropped_stalled_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} drops messages for a neighbour that does not read"
