# Leaves healthy agents alone: no rates, no turn or time caps, no change of model or history.
budgets:
  - {scope: session, usd: 50}
