# Prometheus's rules for Threadwire. The thresholds are places to start.
groups:
  - name: threadwire
    rules:
      - alert: ThreadwirePodDown
        # A pod that is scaled away leaves the list of targets, so it has no `up` at all.
        expr: up == 0 and on (job, instance) count_over_time(threadwire_store_up[1h])
        for: 1m
        labels: { severity: warning }
        annotations: { summary: A pod does not answer. }

      - alert: ThreadwirePodCrashed
        # A new pod can take runs over before it is first scraped, and `increase` does not see a first value.
        expr: >-
          sum(
            increase(threadwire_recoveries_total{reason="crash"}[10m]) > 0
            or (threadwire_recoveries_total{reason="crash"} > 0 unless threadwire_recoveries_total offset 10m)
          ) > 0
        labels: { severity: warning }
        annotations: { summary: "A pod or one of its engines died or stalled, and its runs were taken over." }

      - alert: ThreadwireStoreDown
        expr: min(threadwire_store_up) == 0
        for: 1m
        labels: { severity: critical }
        annotations: { summary: A pod cannot reach its store. }

      - alert: ThreadwireStoreFull
        expr: max(threadwire_store_full) == 1
        labels: { severity: critical }
        annotations: { summary: "The store is full. Give it room, or delete threads." }

      - alert: ThreadwireCopyBehind
        # With Redis, pods stay ready while Postgres is away, so nothing else shows that threads have only one copy.
        expr: max(threadwire_copy_lag_seconds) > 5
        for: 1m
        labels: { severity: critical }
        annotations: { summary: "Postgres lacks recent turns, which the loss of Redis would now cost." }

      - alert: ThreadwireUnavailable
        expr: sum(rate(threadwire_refusals_total{code="unavailable"}[2m])) > 0
        for: 3m
        labels: { severity: critical }
        annotations: { summary: The store or the identity provider keeps failing requests. }

      - alert: ThreadwireInternalErrors
        expr: sum(increase(threadwire_refusals_total{code="internal"}[10m])) > 0
        labels: { severity: warning }
        annotations: { summary: A fault in the gateway. The log has its cause. }

      - alert: ThreadwireRunsWaiting
        expr: max(threadwire_runs_waiting) > 0
        for: 2m
        labels: { severity: warning }
        annotations: { summary: "No pod has room. Add workers, or raise --max-runs." }

      - alert: ThreadwireRunsFailing
        expr: sum(rate(threadwire_runs_total{state="failed"}[10m])) / sum(rate(threadwire_runs_total[10m])) > 0.05
        for: 10m
        labels: { severity: warning }
        annotations: { summary: Over 5% of runs fail. The log has each error. }

      - alert: ThreadwireWebhooksWaiting
        # A busy deployment always has a few calls under way.
        expr: max(threadwire_webhooks_waiting) > 20
        for: 10m
        labels: { severity: warning }
        annotations: { summary: Webhooks are piling up. A receiver is down or slow. }

      - alert: ThreadwireWebhooksAbandoned
        expr: >-
          sum(
            increase(threadwire_webhooks_total{outcome="abandoned"}[10m]) > 0
            or (threadwire_webhooks_total{outcome="abandoned"} > 0 unless threadwire_webhooks_total offset 10m)
          ) > 0
        labels: { severity: warning }
        annotations: { summary: "A webhook was given up, so its receiver has missed an event." }

      - alert: ThreadwireDeliverySlow
        expr: histogram_quantile(0.99, sum by (le) (rate(threadwire_delivery_lag_seconds_bucket[5m]))) > 0.25
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "A pod or the store is short of CPU, or clocks differ." }
