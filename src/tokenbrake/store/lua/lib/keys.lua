-- Every key name. KEYS[1] is "<format version>:{<tenant>}:fence-a", so all of a tenant's keys share a slot.
-- Ids arrive percent-escaped and cannot hold a colon or a brace.
local prefix = KEYS[1]:sub(1, -#'fence-a' - 1)
local key = {
  sessions = prefix .. 'sessions', -- sorted set: session by last call
  brief = prefix .. 'brief', -- sorted set: sessions that expire within the hour
  burning = prefix .. 'burning', -- sorted set: session by recent spend
  flagged = prefix .. 'flagged', -- sorted set: session by last intervention
  budgets = prefix .. 'budgets', -- sorted set: shared budget by how full it is
  stops = prefix .. 'stops', -- sorted set: session by when an operator stopped it
  leases = prefix .. 'leases', -- sorted set: call by when its hold lapses
}

function key.session(id) return prefix .. 'session:' .. id end
function key.timeline(id) return prefix .. 'timeline:' .. id end
function key.graph(id) return prefix .. 'graph:' .. id end
function key.alias(id) return prefix .. 'alias:' .. id end
function key.thread(id) return prefix .. 'thread:' .. id end
function key.link(name) return prefix .. 'link:' .. name end
function key.hold(call) return prefix .. 'hold:' .. call end
function key.job(name) return prefix .. 'job:' .. name end
function key.worker(id) return prefix .. 'worker:' .. id end
function key.spend(day) return prefix .. 'spend:' .. day end
function key.series(hour) return prefix .. 'series:' .. hour end
function key.peers(agent, day) return prefix .. 'peers:' .. agent .. ':' .. day end

-- No name holds the limit, so editing one never resets what was spent.
function key.budget(scope, id, period)
  if scope == 'session' and period == '' then return key.session(id) end
  return prefix .. 'budget:' .. scope .. ':' .. id .. ':' .. period
end

function key.rate(scope, id, unit, window)
  return prefix .. 'rate:' .. scope .. ':' .. id .. ':' .. unit .. ':' .. window
end

key.audit = prefix .. 'audit' -- list: what operators did, newest first

-- Alerts of every tenant live in the default tenant's slot, so that a storm across tenants is one digest.
function key.alerts(severity) return prefix .. 'alerts:' .. severity end
function key.history(session) return prefix .. 'history:' .. session end
function key.said(subject) return prefix .. 'said:' .. subject end
function key.outbox(receiver) return prefix .. 'outbox:' .. receiver end
function key.pace(receiver) return prefix .. 'pace:' .. receiver end
