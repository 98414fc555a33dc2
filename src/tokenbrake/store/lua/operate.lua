-- An operator's action, with its audit entry. ARGV: the action's name, its order, and the entry.
-- Returns 0 if the order names a session that does not exist.
local AUDIT_LENGTH, AUDIT_LIFE, TIMES_TAKEN = 10000, 400 * DAY, 3
local order, act = cmsgpack.unpack(ARGV[2]), {}

local function put_back(name, record, otherwise)
  local expires = redis.call('PEXPIRETIME', name)
  put(name, record, expires == -1 and FOR_LIFE or expires > 0 and expires or otherwise)
end

-- A one-call session, and the thread that leads to it, would be gone within the hour, and the stop with them.
local function keep_for_long(session)
  local expires = now + SESSION_LIFE
  session.inferred, session.brief = nil, nil
  unindex(key.brief, order.session)
  indexes[key.timeline(order.session)] = expires
  for _, id in ipairs(order.threads) do
    local thread = find(key.thread(id))
    if thread then put(key.thread(id), thread, expires) end
    for _, name in ipairs(thread and thread.links or {}) do
      local link = find(key.link(name))
      if link then
        link.expires = expires
        put(key.link(name), link, expires)
      end
    end
  end
  keep_session(order.session, session)
end

function act.stop(session)
  session.stopped = order.by
  keep_for_long(session)
  index(key.stops, whole(now), order.session, now + HOUR)
  index(key.flagged, whole(now), order.session, now + SESSION_LIFE)
end

function act.resume(session)
  for _, field in ipairs({ 'stopped', 'ladder', 'shadow_ladder', 'objected', 'resends', 'requests', 'action', 'reason' }) do
    session[field] = nil
  end
  add(session, 'resumed', 1)
  put_back(key.session(order.session), session)
  unindex(key.stops, order.session)
  local graph = find(key.graph(order.session))
  if graph then
    for _, edge in ipairs(graph.edges) do edge[TIMES_TAKEN] = 0 end
    put_back(key.graph(order.session), graph)
  end
end

function act.grant(session)
  if session then
    if session.reason == 'budget_spent' then session.action, session.reason = nil, nil end
    put_back(key.session(order.session), session)
  end
  for _, budget in ipairs(order.budgets) do
    local name = key.budget(budget.scope, budget.id, budget.period)
    local bucket = find(name) or {}
    add(bucket, 'granted_' .. budget.unit, order.amount)
    if not session then
      budget.limit = bucket['limit_' .. budget.unit] or budget.limit
      list_budget(budget, bucket)
    end
    put_back(name, bucket, budget.ends and budget.ends + DAY or FOR_LIFE)
  end
end

local session = order.session and find(key.session(order.session))
if order.session and not session then return 0 end
act[ARGV[1]](session)
later('LPUSH', key.audit, ARGV[3])
later('LTRIM', key.audit, 0, AUDIT_LENGTH - 1)
indexes[key.audit] = now + AUDIT_LIFE
commit()
return 1
