# Fixed thresholds that suit short customer-service agents.
budgets:
  - {scope: session, tokens: 150000}
rates:
  - {scope: session, tokens: 8000, per: minute}
  - {scope: user, concurrent_sessions: 8}
loops:
  max_turns: 20
  call_timeout: 45s
  task_timeout: 8m
  same_call: {times: 3, window: 5}
  any_two: true
  cycle_rounds: 1
degrade:
  recover_after: 5m
  # The first match wins, and a target that is not cheaper is skipped.
  models:
    gpt-4o*: gpt-4o-mini
    gpt-4.1*: gpt-4.1-mini
    gpt-4-turbo*: gpt-4o-mini
    gpt-5*: gpt-5-mini
    o1*: o4-mini
    o3*: o4-mini
    claude-opus-*: claude-haiku-4-5
    claude-sonnet-*: claude-haiku-4-5
    gemini-2.5-pro*: gemini-2.5-flash
    gemini-3*-pro*: gemini-3-flash-preview
    deepseek-v4-pro*: deepseek-v4-flash
    qwen*-max*: qwen-turbo
    qwen-plus*: qwen-turbo
    mistral-large*: mistral-small-latest
    mistral-medium*: mistral-small-latest
    grok-3*: grok-3-mini
    grok-4*: grok-4-fast
alerts:
  stopped_session: p1
  signs: {turns: 15, growth_turns: 3, repeat_rate: 30%}
