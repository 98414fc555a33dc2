-- Reads for the admin API and for alerts. ARGV: the name of a read, then its arguments. Each does bounded work.
local read = {}

-- Sessions scored below `below`, highest first, and the next `below` unless they were the last. Equal scores are never
-- parted. Those that do not hold `clue` in lower case stay in Redis, but for the last, which shows how far a search got.
function read.sessions(name, below, count, clue)
  local ids = redis.call('ZRANGE', key[name], '(' .. below, '-inf', 'BYSCORE', 'REV', 'LIMIT', 0, count)
  local last = #ids == tonumber(count) and redis.call('ZSCORE', key[name], ids[#ids])
  if last then ids = redis.call('ZRANGE', key[name], '(' .. below, last, 'BYSCORE', 'REV') end
  local rows = {}
  for position, id in ipairs(ids) do
    local packed = redis.call('GET', key.session(id))
    if packed and (clue == '' or position == #ids or (id .. packed):lower():find(clue, 1, true)) then
      rows[#rows + 1] = { id, redis.call('ZSCORE', key[name], id), packed }
    end
  end
  return { rows, last }
end

function read.burning(count)
  local rows = {}
  for _, id in ipairs(redis.call('ZRANGE', key.burning, 0, count - 1, 'REV')) do
    local packed = redis.call('GET', key.session(id))
    local cost = packed and recent(cmsgpack.unpack(packed).minute, MINUTE, 'cost') or 0
    if cost > 0 then rows[#rows + 1] = { id, cost, packed } end
  end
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
