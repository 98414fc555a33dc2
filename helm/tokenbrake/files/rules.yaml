groups:
  - name: tokenbrake-spend
    rules:
      # The series with no agent is the total, which also sees an agent that has no history yet.
      - record: agent:tokenbrake_spend_usd:increase1h
        expr: |
          sum by (namespace, job, agent) (increase(tokenbrake_spend_usd_total[1h]))
          or sum by (namespace, job) (increase(tokenbrake_spend_usd_total[1h]))
      - record: agent_day:tokenbrake_spend_usd:increase1h
        expr: |
          label_replace(agent:tokenbrake_spend_usd:increase1h offset 1d, "days_ago", "1", "", "")
          or label_replace(agent:tokenbrake_spend_usd:increase1h offset 2d, "days_ago", "2", "", "")
          or label_replace(agent:tokenbrake_spend_usd:increase1h offset 3d, "days_ago", "3", "", "")
          or label_replace(agent:tokenbrake_spend_usd:increase1h offset 4d, "days_ago", "4", "", "")
          or label_replace(agent:tokenbrake_spend_usd:increase1h offset 5d, "days_ago", "5", "", "")
          or label_replace(agent:tokenbrake_spend_usd:increase1h offset 6d, "days_ago", "6", "", "")
          or label_replace(agent:tokenbrake_spend_usd:increase1h offset 7d, "days_ago", "7", "", "")
      - record: agent:tokenbrake_spend_usd:baseline1h
        expr: |
          avg without (days_ago) (agent_day:tokenbrake_spend_usd:increase1h)
          and count without (days_ago) (agent_day:tokenbrake_spend_usd:increase1h) >= 3
      - alert: TokenbrakeSpendAboveBaseline
        expr: |
          agent:tokenbrake_spend_usd:increase1h >= 1
          and agent:tokenbrake_spend_usd:increase1h >= 3 * agent:tokenbrake_spend_usd:baseline1h
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ if $labels.agent }}Agent {{ $labels.agent }}{{ else }}All agents together{{ end }} spent
            {{ printf "%.2f" $value }} USD in an hour, at least 3 times the usual for this hour.

  - name: tokenbrake-turns
    rules:
      - record: job:tokenbrake_session_turns:p99_15m
        expr: |
          histogram_quantile(0.99, sum by (namespace, job, le) (rate(tokenbrake_session_turns_bucket[15m])))
          and sum by (namespace, job) (increase(tokenbrake_session_turns_count[15m])) >= 100
      - alert: TokenbrakeTurnsJumped
        expr: |
          job:tokenbrake_session_turns:p99_15m >= 20
          and job:tokenbrake_session_turns:p99_15m
            >= 2 * quantile_over_time(0.9, job:tokenbrake_session_turns:p99_15m[1d] offset 1h)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The 99th percentile of turns is {{ printf "%.0f" $value }}, at least twice that of the past day.

  - name: tokenbrake-health
    rules:
      - alert: TokenbrakeStoreUnavailable
        expr: min by (namespace, job) (tokenbrake_store_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A sidecar cannot use Redis. It refuses calls once its outage allowance is spent.
      - alert: TokenbrakeStoreMemoryHigh
        expr: |
          max by (namespace, job) (tokenbrake_store_memory_used_bytes / (tokenbrake_store_memory_limit_bytes > 0)) >= 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Redis is at {{ humanizePercentage $value }} of its maxmemory. Once it is full, it admits no calls.
      - alert: TokenbrakeAlertsNotDelivered
        expr: sum by (namespace, job) (increase(tokenbrake_alert_deliveries_total{result="failed"}[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A receiver of tokenbrake's alerts keeps failing. The sidecar's log names it and the cause.
      - alert: TokenbrakePolicyRejected
        expr: min by (namespace, job) (tokenbrake_policy_current) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The policy file is invalid. The old policy still applies, but a sidecar that restarts will not start.
      - alert: TokenbrakeUnpricedCalls
        expr: sum by (namespace, job) (increase(tokenbrake_unpriced_calls_total[1h])) > 0
        labels: {severity: info}
        annotations:
          summary: Calls are billed at the fallback price. Add their model under `prices` in the policy.
