-- Records are MessagePack maps. A script reads each once and writes all its changes last, in `commit`,
-- so calls in one batch share the work. Fields that a script does not know survive, which lets releases share a Redis.
local MINUTE, HOUR, DAY = 60000, 3600000, 86400000
local FOR_LIFE = math.huge
local floor, ceil, min, max = math.floor, math.ceil, math.min, math.max

local clock = redis.call('TIME')
local now = clock[1] * 1000 + floor(clock[2] / 1000)

local loaded, expiries, queued = {}, {}, {}

local function whole(number) return string.format('%d', number) end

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

local indexes = {}

local function index(name, score, member, expires)
  later('ZADD', name, score, member)
  indexes[name] = expires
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
  for _, command in ipairs(queued) do redis.call(unpack(command)) end
  for name, expires in pairs(indexes) do redis.call('PEXPIREAT', name, whole(expires)) end
end

local function add(record, field, amount) record[field] = max(0, (record[field] or 0) + amount) end
