-- Charges lapsed holds and prunes the indexes. ARGV: how many holds to pass over, and the most to charge.
-- Returns how many holds lapsed, and 1 if there is more to do.
local BATCH, MOST_BURNING, MOST_BUDGETS = 200, 1000, 10000

local lapsed = lapse_holds(ARGV[1], ARGV[2])
commit_tallies()
commit()

local expired = redis.call('ZRANGE', key.brief, '-inf', whole(now - HOUR), 'BYSCORE', 'LIMIT', 0, BATCH)
if #expired > 0 then
  for _, name in ipairs({ key.brief, key.sessions, key.flagged }) do redis.call('ZREM', name, unpack(expired)) end
end
for _, name in ipairs({ key.sessions, key.flagged }) do
  redis.call('ZREMRANGEBYSCORE', name, '-inf', whole(now - SESSION_LIFE))
end
redis.call('ZREMRANGEBYSCORE', key.stops, '-inf', whole(now - MINUTE))
redis.call('ZREMRANGEBYRANK', key.burning, 0, -MOST_BURNING - 1)
redis.call('ZREMRANGEBYRANK', key.budgets, 0, -MOST_BUDGETS - 1)
return { lapsed, (lapsed == tonumber(ARGV[2]) or #expired == BATCH) and 1 or 0 }
