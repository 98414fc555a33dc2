-- Releases a call's hold and charges what it used.
local TIMELINE_LENGTH, JOB_LEASE, JOB_LIFE = 2000, 30 * MINUTE, 7 * DAY

local function close_hold(op)
  local hold = find(key.hold(op.call))
  if not hold then return 0, 0 end
  if hold.lapsed then charge(hold.account, negated(hold.estimate), -1) else release_hold(op.call, hold) end
  drop(key.hold(op.call))
  return hold.paced, 1
end

local function note_decision(op, session)
  local repeated = not op.usage and session.action == op.action and session.reason == op.reason
  session.action, session.reason = op.action, op.reason
  session.turns = max(session.turns or 0, op.turn)
  if op.objected then session.objected = session.calls or 0 end
  if op.request then note_answered(session, op.request) end
  if op.shadow_action then session.shadow_action, session.shadow_reason = op.shadow_action, op.shadow_reason end
  if op.flagged then
    session.flagged = op.reason ~= '' and op.reason or op.shadow_reason
    index(key.flagged, whole(now), op.account.session, now + SESSION_LIFE)
  end
  return repeated
end

local function standing(account, session)
  local levels = {}
  for position, budget in ipairs(account.budgets) do
    local bucket = applies(budget, account) and bucket_of(budget, account) or {}
    levels[position] = { limit_of(budget, bucket), bucket[budget.unit] or 0, recent(bucket.burn, account.burn_window, budget.unit) }
    if budget.scope ~= 'session' and budget.scope ~= 'opening' then list_budget(budget, bucket) end
  end
  return cmsgpack.pack({ account.session, session.calls or 0, session.cost or 0, session.started, session.agent, levels })
end

-- A background job keeps its hold until someone fetches its usage.
local function park(op, job)
  local hold = find(key.hold(op.call))
  if hold and not hold.lapsed then lease(op.call, hold, JOB_LEASE) end
  later('SET', key.job(op.job), job, 'PX', JOB_LIFE)
end

local claimed = {}

local function claim_job(name)
  if claimed[name] or redis.call('EXISTS', key.job(name)) == 0 then return false end
  claimed[name] = true
  later('DEL', key.job(name))
  return true
end

local function release(op)
  local hold = find(key.hold(op.call))
  local paced, requests = close_hold(op)
  if hold then add_to_rates(hold.account, { tokens = -paced, requests = -requests }) end
  return ''
end

-- Returns where the call's session stands.
local function settle(op, memo, entry, job)
  if not op.account then return release(op) end
  if op.job and job == '' and not claim_job(op.job) then return '' end
  local account = op.account
  if op.lookup then
    local _, thread_id = identify(account, op.lookup, op.call)
    if op.thread then op.thread.id = thread_id end
  end
  local session = session_of(account)
  if job ~= '' then
    park(op, job)
  else
    local paced, requests = close_hold(op)
    local tokens = op.usage and op.usage.input + op.usage.output or 0
    if op.usage then charge(account, op.usage, 1) else add(session, 'refused', 1) end
    add_to_rates(account, { tokens = tokens - paced, requests = (op.usage and 1 or 0) - requests })
  end
  if op.thread then save_thread(op.thread, memo, account.session, session) end
  if op.usage then session.model = op.usage.model end
  -- A client that hammers on a refusal must not push the calls that explain it off the timeline.
  if job == '' and not note_decision(op, session) then
    local timeline = key.timeline(account.session)
    later('RPUSH', timeline, entry)
    add(session, 'entries', 1)
    if session.entries > TIMELINE_LENGTH then later('LTRIM', timeline, -TIMELINE_LENGTH, -1) end
    indexes[timeline] = session_end(session)
  end
  list_session(account.session, session)
  keep_session(account.session, session)
  return standing(account, session)
end
