-- Rates. Tokens and requests fill a bucket that drains evenly; a bucket may be in debt.
local rate_keys = {}

local function rate_key(rate, account)
  rate_keys[rate] = rate_keys[rate]
    or key.rate(rate.scope, rate.scope == 'session' and account.session or rate.id, rate.unit, whole(rate.window))
  return rate_keys[rate]
end

local function level_of(rate, account)
  local bucket = find(rate_key(rate, account))
  if not bucket then return 0 end
  if rate.unit == 'concurrent_calls' then return bucket.level end
  return max(0, bucket.level - (now - bucket.at) * rate.limit / rate.window)
end

local function session_wait(rate, account)
  local name = rate_key(rate, account)
  redis.call('ZREMRANGEBYSCORE', name, '-inf', whole(now))
  if redis.call('ZSCORE', name, account.session) or redis.call('ZCARD', name) < rate.limit then return 0 end
  return min(rate.window, redis.call('ZRANGE', name, 0, 0, 'WITHSCORES')[2] - now)
end

-- Milliseconds until the rate has room for a call of this many tokens.
local function rate_wait(rate, account, tokens)
  if rate.unit == 'concurrent_sessions' then return session_wait(rate, account) end
  local level = level_of(rate, account)
  if rate.unit == 'concurrent_calls' then return level >= rate.limit and 1000 or 0 end
  -- A call larger than the whole allowance goes when the bucket is empty.
  local excess = level + min(rate.unit == 'tokens' and tokens or 1, rate.limit) - rate.limit
  return max(0, ceil(excess * rate.window / rate.limit))
end

local function mark_active(rate, account)
  local name = rate_key(rate, account)
  local in_flight = (session_of(account).open or 0) > 0
  redis.call('ZADD', name, whole(now + (in_flight and DAY or rate.window)), account.session)
  redis.call('PEXPIRE', name, DAY)
end

-- `amounts` is keyed by unit. Rates that differ only in their limit share a bucket, which drains at the lowest.
local function add_to_rates(account, amounts)
  local lowest = {}
  for _, rate in ipairs(account.rates) do
    local name = rate_key(rate, account)
    if not lowest[name] or rate.limit < lowest[name].limit then lowest[name] = rate end
  end
  for name, rate in pairs(lowest) do
    if rate.unit == 'concurrent_sessions' then
      if amounts.concurrent_sessions then mark_active(rate, account) end
    elseif (amounts[rate.unit] or 0) ~= 0 then
      local level = max(0, level_of(rate, account) + amounts[rate.unit])
      local life = rate.unit == 'concurrent_calls' and min(level, 1) * DAY or level * rate.window / rate.limit
      put(name, { level = level, at = now }, now + ceil(min(life, SESSION_LIFE)))
    end
  end
end
