-- Records alerts and queues them for their receivers, leaving out what has been said already.
-- ARGV: per alert an envelope and the alert itself. Returns 1 for each that was new, else 0.
local RECENT, PER_SESSION, OUTBOX_LENGTH, OUTBOX_LIFE = 500, 50, 1000, DAY

-- Something is said again only when it has grown more severe, or after its quiet time.
local function is_news(envelope)
  local name = key.said(envelope.subject)
  local said, expires = find(name) or {}, now + envelope.quiet
  local before = said[envelope.kind]
  if before and before.ends > now and before.rank >= envelope.rank then return false end
  said[envelope.kind] = { rank = envelope.rank, ends = expires }
  for _, each in pairs(said) do expires = max(expires, each.ends) end
  put(name, said, expires)
  return true
end

local function push_recent(name, alert, length)
  later('LPUSH', name, alert)
  later('LTRIM', name, 0, length - 1)
  indexes[name] = now + SESSION_LIFE
end

local function enqueue(receiver, alert)
  local outbox, pace = key.outbox(receiver), find(key.pace(receiver)) or {}
  -- There is always room for one behind the message on its way, which then carries the count of those left out.
  if redis.call('LLEN', outbox) < max(OUTBOX_LENGTH, pace.claim and pace.taken + 1 or 0) then
    redis.call('RPUSH', outbox, alert)
    indexes[outbox] = now + OUTBOX_LIFE
  else
    add(pace, 'unlisted', 1)
    put(key.pace(receiver), pace, now + OUTBOX_LIFE)
  end
end

local reply = {}
for position = 1, #ARGV, 2 do
  local envelope, alert = cmsgpack.unpack(ARGV[position]), ARGV[position + 1]
  local news = is_news(envelope)
  if news then
    if envelope.clears then drop(key.said(envelope.clears)) end
    if envelope.session then push_recent(key.history(envelope.session), alert, PER_SESSION) end
    push_recent(key.alerts(envelope.severity), alert, RECENT)
    for _, receiver in ipairs(envelope.receivers) do enqueue(receiver, alert) end
  end
  reply[#reply + 1] = news and 1 or 0
end
commit()
return reply
