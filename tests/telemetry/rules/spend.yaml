rule_files: [../../../helm/tokenbrake/files/rules.yaml]
evaluation_interval: 30m
tests:
  # A day is 288 samples. A step of 0.5 is 6 USD an hour.
  - name: three times the usual spend, once there are three days of history
    interval: 5m
    input_series:
      - {series: 'tokenbrake_spend_usd_total{agent="tripled"}', values: 0+0.5x2016 1009.6+1.6x23}
      - {series: 'tokenbrake_spend_usd_total{agent="doubled"}', values: 0+0.5x2016 1009+1x23}
      - {series: 'tokenbrake_spend_usd_total{agent="pennies"}', values: 0+0.001x2016 2.066+0.05x23}
      - {series: 'tokenbrake_spend_usd_total{agent="young"}', values: _x1440 0+0.01x576 5.96+0.2x23}
    alert_rule_test:
      - {alertname: TokenbrakeSpendAboveBaseline, eval_time: 7d}
      - alertname: TokenbrakeSpendAboveBaseline
        eval_time: 7d2h
        exp_alerts:
          - exp_labels: {agent: tripled, severity: warning}
            exp_annotations: {summary: 'Agent tripled spent 19.20 USD in an hour, at least 3 times the usual for this hour.'}

  - name: a busy hour that comes every day is usual, and a new agent shows in the total
    interval: 5m
    input_series:
      - series: tokenbrake_spend_usd_total{agent="nightly"}
        values: 0+5x24 120x262 120+5x24 240x262 240+5x24 360x262 360+5x24 480x262 480+5x24 600x30
      - {series: 'tokenbrake_spend_usd_total{agent="new"}', values: _x1176 0+1x24}
    alert_rule_test:
      - {alertname: TokenbrakeSpendAboveBaseline, eval_time: 4d90m}
      - alertname: TokenbrakeSpendAboveBaseline
        eval_time: 4d4h
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: All agents together spent 12.00 USD in an hour, at least 3 times the usual for this hour.

  - name: an agent that never spent in this hour and still does not
    interval: 5m
    input_series:
      - {series: 'tokenbrake_spend_usd_total{agent="idle"}', values: 5x1200}
    alert_rule_test:
      - {alertname: TokenbrakeSpendAboveBaseline, eval_time: 4d}
