-- Taking and releasing holds, and charging an account.
local LAPSED_HOLD_LIFE = 7 * DAY

local function lease(call, hold, length)
  put(key.hold(call), hold, now + LAPSED_HOLD_LIFE)
  index(key.leases, whole(now + length), call, now + LAPSED_HOLD_LIFE)
end

local function take_hold(call, hold, length)
  add(session_of(hold.account), 'open', 1)
  add_held(hold.account, hold.tokens, hold.cost)
  add_to_rates(hold.account, { tokens = hold.paced, requests = 1, concurrent_calls = 1, concurrent_sessions = true })
  lease(call, hold, length)
end

local function release_hold(call, hold)
  add(session_of(hold.account), 'open', -1)
  add_held(hold.account, -hold.tokens, -hold.cost)
  add_to_rates(hold.account, { concurrent_calls = -1, concurrent_sessions = true })
  unindex(key.leases, call)
end

local function charge(account, usage, calls)
  local tokens, session = usage.input + usage.output, session_of(account)
  for _, field in ipairs({ 'input', 'output', 'cache_read', 'cache_write', 'estimated' }) do
    add(session, field, usage[field] or 0)
  end
  change_buckets(account, function(bucket)
    add(bucket, 'calls', calls)
    add(bucket, 'tokens', tokens)
    add(bucket, 'cost', usage.cost)
    bucket.burn = add_recent(bucket.burn, account.burn_window, tokens, usage.cost)
  end)
  note_spend(account, session, usage, calls)
end

local function negated(usage)
  return { model = usage.model, input = -usage.input, output = -usage.output, cost = -usage.cost, estimated = -1 }
end

-- A call whose sidecar died is charged its last estimate. The hold stays on record, so that a late settlement can correct it.
local function lapse_holds(skipped, most)
  local calls = redis.call('ZRANGE', key.leases, '-inf', whole(now), 'BYSCORE', 'LIMIT', skipped, most)
  for _, call in ipairs(calls) do
    local hold = find(key.hold(call))
    if hold then
      local tokens = hold.estimate.input + hold.estimate.output
      release_hold(call, hold)
      charge(hold.account, hold.estimate, 1)
      add_to_rates(hold.account, { tokens = tokens - hold.paced })
      hold.lapsed, hold.paced = true, tokens
      put(key.hold(call), hold, now + LAPSED_HOLD_LIFE)
    else
      unindex(key.leases, call)
    end
  end
  return #calls
end
