-- Reads for the admin API and for alerts. ARGV: the name of a read, then its arguments. Each does bounded work.
local read = {}

local function with_records(scored)
  local rows = {}
  for position = 1, #scored, 2 do
    rows[#rows + 1] = { scored[position], scored[position + 1], redis.call('GET', key.session(scored[position])) }
  end
  return rows
end

-- Sessions scored below `below`, highest first. Equal scores are never parted, so the last one is the next `below`.
function read.sessions(name, below, count)
  local scored = redis.call('ZRANGE', key[name], '(' .. below, '-inf', 'BYSCORE', 'REV', 'LIMIT', 0, count, 'WITHSCORES')
  local last = scored[#scored]
  if last then scored = redis.call('ZRANGE', key[name], '(' .. below, last, 'BYSCORE', 'REV', 'WITHSCORES') end
  return with_records(scored)
end

function read.burning(count)
  local rows = with_records(redis.call('ZRANGE', key.burning, 0, count - 1, 'REV', 'WITHSCORES'))
  for _, row in ipairs(rows) do row[2] = row[3] and recent(cmsgpack.unpack(row[3]).minute, MINUTE, 'cost') or 0 end
  return rows
end

function read.bucket(scope, id, period) return redis.call('GET', key.budget(scope, id, period)) end

function read.timeline(id, count)
  local session = find(key.session(id)) or {}
  return { session.entries or 0, redis.call('LRANGE', key.timeline(id), '-' .. count, -1) }
end

function read.spend(day, cursor, count) return redis.call('HSCAN', key.spend(day), cursor, 'COUNT', count) end

function read.series(first, last)
  local hours = {}
  for hour = tonumber(first), tonumber(last) do hours[#hours + 1] = redis.call('HGETALL', key.series(hour)) end
  return hours
end

function read.peers(agent, day) return redis.call('HGETALL', key.peers(agent, day)) end

function read.audit(count) return redis.call('LRANGE', key.audit, 0, count - 1) end

function read.alerts(severity, count) return redis.call('LRANGE', key.alerts(severity), 0, count - 1) end

function read.history(session) return redis.call('LRANGE', key.history(session), 0, -1) end

return read[ARGV[1]](unpack(ARGV, 2))
