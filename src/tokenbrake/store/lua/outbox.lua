-- One receiver's queue. A worker claims the next message, sends it, and reports back; meanwhile the others get nothing.
-- ARGV: the step, the receiver, the claim's id, then what the step takes.
local LEASE, LONGEST_BACKOFF = MINUTE, 5 * MINUTE
local receiver, claim, step = ARGV[2], ARGV[3], {}
local outbox, pace = key.outbox(receiver), find(key.pace(receiver)) or {}

local function save()
  put(key.pace(receiver), pace, now + DAY)
  commit()
end

-- A receiver may get `burst` messages at once, and earns one more in each `every`. When more alerts wait than it may
-- get, they all go as one message. Returns how many did not fit in the queue, and the alerts.
function step.claim(burst, every)
  local waiting = redis.call('LLEN', outbox)
  local allowance = burst - max(0, (pace.used or 0) - (now - (pace.at or now)) / every)
  if waiting == 0 or allowance < 1 or now < (pace.next or 0) then return nil end
  pace.used, pace.at = burst - allowance, now
  pace.claim, pace.next = claim, now + LEASE
  pace.taken, pace.told = waiting <= allowance and 1 or waiting, pace.unlisted or 0
  save()
  return { pace.told, redis.call('LRANGE', outbox, 0, pace.taken - 1) }
end

function step.sent()
  if pace.claim ~= claim then return end
  redis.call('LTRIM', outbox, pace.taken, -1)
  add(pace, 'unlisted', -pace.told)
  add(pace, 'used', 1)
  pace.claim, pace.next, pace.failures = nil, nil, nil
  save()
end

function step.failed()
  if pace.claim ~= claim then return end
  pace.claim, pace.next = nil, now + min(LONGEST_BACKOFF, 1000 * 2 ^ (pace.failures or 0))
  add(pace, 'failures', 1)
  save()
end

return step[ARGV[1]](unpack(ARGV, 4))
