-- Shared budgets from the fullest down. ARGV: the rank to start at, and how many to look at.
-- Returns how many were looked at, and {member, bucket} for those whose period has not ended. The rest leave the index.
local members = redis.call('ZRANGE', key.budgets, ARGV[1], ARGV[1] + ARGV[2] - 1, 'REV')
local rows = {}
for _, member in ipairs(members) do
  local packed = redis.call('GET', key.budget(member:match('^([^:]*):([^:]*):([^:]*):')))
  if packed and (cmsgpack.unpack(packed).ends or FOR_LIFE) > now then
    rows[#rows + 1] = { member, packed }
  else
    redis.call('ZREM', key.budgets, member)
  end
end
return { #members, rows }
