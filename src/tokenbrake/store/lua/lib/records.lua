-- Records are MessagePack maps. A script reads each once and writes all its changes last, in `commit`,
-- so calls in one batch share the work. Fields that a script does not know survive, which lets releases share a Redis.
local MINUTE, HOUR, DAY = 60000, 3600000, 86400000
local FOR_LIFE = math.huge
local floor, ceil, min, max = math.floor, math.ceil, math.min, math.max

local clock = redis.call('TIME')
local now = clock[1] * 1000 + floor(clock[2] / 1000)

local loaded, expiries, queued = {}, {}, {}

-- A table that works each entry out when it is first asked for.
local function remembered(work)
  return setmetatable({}, {
    __index = function(known, given)
      known[given] = work(given)
      return known[given]
    end,
  })
end

local spelled = remembered(function(number) return string.format('%d', number) end)

local function whole(number) return spelled[number] end

local function find(name)
  if loaded[name] == nil then
    local packed = redis.call('GET', name)
    loaded[name] = packed and cmsgpack.unpack(packed)
  end
  return loaded[name] or nil
end

local function put(name, record, expires)
  loaded[name], expiries[name] = record, expires
end

local function drop(name) put(name, false, 0) end

local function later(...) queued[#queued + 1] = { ... } end

local indexes, scores = {}, remembered(function() return {} end)

local function index(name, score, member, expires)
  scores[name][member], indexes[name] = score, expires
end

local function unindex(name, member) scores[name][member] = false end

-- Lua can pass only so many arguments at once.
local function call_with_all(command, name, args)
  for first = 1, #args, 1000 do redis.call(command, name, unpack(args, first, min(first + 999, #args))) end
end

local function commit_scores(name, members)
  local added, removed = {}, {}
  for member, score in pairs(members) do
    if score then added[#added + 1], added[#added + 2] = score, member else removed[#removed + 1] = member end
  end
  call_with_all('ZADD', name, added)
  call_with_all('ZREM', name, removed)
end

local function commit()
  for name, expires in pairs(expiries) do
    if expires <= now then
      redis.call('DEL', name)
    elseif expires == FOR_LIFE then
      redis.call('SET', name, cmsgpack.pack(loaded[name]))
    else
      redis.call('SET', name, cmsgpack.pack(loaded[name]), 'PXAT', whole(expires))
    end
  end
  for name, members in pairs(scores) do commit_scores(name, members) end
  for _, command in ipairs(queued) do redis.call(unpack(command)) end
  for name, expires in pairs(indexes) do redis.call('PEXPIREAT', name, whole(expires)) end
end

local function add(record, field, amount)
  local sum = (record[field] or 0) + amount
  record[field] = sum > 0 and sum or 0
end
