-- What the console, the alerts and `tune` read. None of it decides a call.
local SPEND_LIFE, BINS_PER_DOUBLING = 400 * DAY, 8
local tallies = {}

-- A hash field that holds {calls, input, output, cost}.
local function tally(name, field, expires, usage, calls)
  local id = name .. ' ' .. field
  if not tallies[id] then
    local packed = redis.call('HGET', name, field)
    tallies[id] = { name = name, field = field, sums = packed and cmsgpack.unpack(packed) or { 0, 0, 0, 0 } }
    if not packed then indexes[name] = expires end
  end
  local sums = tallies[id].sums
  sums[1], sums[2], sums[3], sums[4] = sums[1] + calls, sums[2] + usage.input, sums[3] + usage.output, sums[4] + usage.cost
end

local function commit_tallies()
  for _, each in pairs(tallies) do redis.call('HSET', each.name, each.field, cmsgpack.pack(each.sums)) end
end

-- Each agent has a histogram a day of what its sessions spent, by the hour in which they began.
-- One-call sessions stay out, or they would make every conversation look like an outlier.
local function rank_among_peers(session)
  if session.calls < 2 or session.cost <= 0 then return end
  local bin = floor(math.log(session.cost) / math.log(2) * BINS_PER_DOUBLING)
  if bin == session.bin then return end
  local day, hour = floor(session.started / DAY), floor(session.started % DAY / HOUR)
  local name = key.peers(session.agent, day)
  if session.bin then later('HINCRBY', name, hour .. ':' .. session.bin, -1) end
  later('HINCRBY', name, hour .. ':' .. bin, 1)
  indexes[name], session.bin = (day + 9) * DAY, bin
end

local function note_spend(account, session, usage, calls)
  tally(key.spend(account.day), account.payer .. ' ' .. usage.model, now + SPEND_LIFE, usage, calls)
  tally(key.series(whole(floor(now / HOUR))), whole(now % HOUR / MINUTE), now + SESSION_LIFE, usage, calls)
  session.minute = add_recent(session.minute, MINUTE, usage.input + usage.output, usage.cost)
  session.peak_tokens = max(session.peak_tokens or 0, recent(session.minute, MINUTE, 'tokens'))
  rank_among_peers(session)
  local burn = recent(session.minute, MINUTE, 'cost')
  -- The order of ln(burn) + t is that of a burn that fades by e each minute, with no score ever rewritten.
  if burn > 0 then index(key.burning, math.log(burn) + now / MINUTE, account.session, now + HOUR) end
end

local function list_session(id, session)
  session.last = now
  index(key.sessions, whole(now), id, now + SESSION_LIFE)
  if is_brief(session) then
    index(key.brief, whole(now), id, now + SESSION_LIFE)
    session.brief = true
  elseif session.brief then
    unindex(key.brief, id)
    session.brief = nil
  end
end

local function list_budget(budget, bucket)
  local member = table.concat({ budget.scope, budget.id, budget.period, budget.unit }, ':')
  bucket['limit_' .. budget.unit], bucket.ends = budget.limit, budget.ends
  index(key.budgets, (bucket[budget.unit] or 0) / max(1, limit_of(budget, bucket)), member, now + SPEND_LIFE)
end
