rule_files: [../../../helm/tokenbrake/files/rules.yaml]
evaluation_interval: 5m
tests:
  - name: a jump in turns, but not long sessions as such, nor a handful of calls
    interval: 5m
    input_series:
      - {series: 'tokenbrake_session_turns_bucket{job="jump", le="12"}', values: 0+100x60 6050+50x12}
      - {series: 'tokenbrake_session_turns_bucket{job="jump", le="50"}', values: 0+100x73}
      - {series: 'tokenbrake_session_turns_bucket{job="jump", le="+Inf"}', values: 0+100x73}
      - {series: 'tokenbrake_session_turns_count{job="jump"}', values: 0+100x73}
      - {series: 'tokenbrake_session_turns_bucket{job="long", le="12"}', values: 0+50x73}
      - {series: 'tokenbrake_session_turns_bucket{job="long", le="50"}', values: 0+100x73}
      - {series: 'tokenbrake_session_turns_bucket{job="long", le="+Inf"}', values: 0+100x73}
      - {series: 'tokenbrake_session_turns_count{job="long"}', values: 0+100x73}
      - {series: 'tokenbrake_session_turns_bucket{job="few", le="12"}', values: 0+100x60 6000x12}
      - {series: 'tokenbrake_session_turns_bucket{job="few", le="50"}', values: 0+100x60 6002+2x12}
      - {series: 'tokenbrake_session_turns_bucket{job="few", le="+Inf"}', values: 0+100x60 6002+2x12}
      - {series: 'tokenbrake_session_turns_count{job="few"}', values: 0+100x60 6002+2x12}
    alert_rule_test:
      - {alertname: TokenbrakeTurnsJumped, eval_time: 5h}
      - alertname: TokenbrakeTurnsJumped
        eval_time: 5h45m
        exp_alerts:
          - exp_labels: {job: jump, severity: warning}
            exp_annotations: {summary: 'The 99th percentile of turns is 49, at least twice that of the past day.'}

  - name: health
    interval: 5m
    input_series:
      - {series: 'tokenbrake_store_up{pod="a"}', values: 1x12}
      - {series: 'tokenbrake_store_up{pod="b"}', values: 1x4 0x7}
      - {series: 'tokenbrake_store_memory_used_bytes{job="limited"}', values: 79x4 85x7}
      - {series: 'tokenbrake_store_memory_limit_bytes{job="limited"}', values: 100x12}
      - {series: 'tokenbrake_store_memory_used_bytes{job="unlimited"}', values: 85x12}
      - {series: 'tokenbrake_store_memory_limit_bytes{job="unlimited"}', values: 0x12}
      - {series: 'tokenbrake_alert_deliveries_total{result="failed"}', values: 0 0 1 1 1 1 1 2+1x5}
      - {series: 'tokenbrake_alert_deliveries_total{result="ok"}', values: 0+1x12}
      - {series: tokenbrake_policy_current, values: 1x4 0x7}
      - {series: tokenbrake_unpriced_calls_total, values: 0x4 1x7}
    alert_rule_test:
      - {alertname: TokenbrakeStoreUnavailable, eval_time: 20m}
      - {alertname: TokenbrakeStoreMemoryHigh, eval_time: 20m}
      - {alertname: TokenbrakeAlertsNotDelivered, eval_time: 25m}
      - {alertname: TokenbrakePolicyRejected, eval_time: 20m}
      - {alertname: TokenbrakeUnpricedCalls, eval_time: 20m}
      - alertname: TokenbrakeStoreUnavailable
        eval_time: 1h
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: A sidecar cannot use Redis. It refuses calls once its outage allowance is spent.}
      - alertname: TokenbrakeStoreMemoryHigh
        eval_time: 1h
        exp_alerts:
          - exp_labels: {job: limited, severity: warning}
            exp_annotations: {summary: 'Redis is at 85% of its maxmemory. Once it is full, it admits no calls.'}
      - alertname: TokenbrakeAlertsNotDelivered
        eval_time: 1h
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A receiver of tokenbrake's alerts keeps failing. The sidecar's log names it and the cause.
      - alertname: TokenbrakePolicyRejected
        eval_time: 1h
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The policy file is invalid. The old policy still applies, but a sidecar that restarts will not start.
      - alertname: TokenbrakeUnpricedCalls
        eval_time: 1h
        exp_alerts:
          - exp_labels: {severity: info}
            exp_annotations:
              summary: Calls are billed at the fallback price. Add their model under `prices` in the policy.
