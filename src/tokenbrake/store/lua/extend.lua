-- Grows the hold of a stream that outruns it. ARGV: the call, and the most output tokens to add.
-- Returns how many were added, the position of the budget that limited them, and 1 if only other holds did.
local hold, tokens = find(key.hold(ARGV[1])), tonumber(ARGV[2])
if not hold or hold.lapsed then return { tokens, 0, 0 } end

local tightest, busy = 0, 0
for position, budget in ipairs(hold.account.budgets) do
  local each = budget.unit == 'tokens' and 1 or hold.output_rate
  if not budget.shadow and applies(budget, hold.account) and each > 0 then
    local room, unheld = room_in(budget, bucket_of(budget, hold.account))
    if unheld / each < tokens then
      tokens, tightest = max(0, floor(unheld / each)), position
      busy = room - hold[budget.unit] >= each and 1 or 0
    end
  end
end

local cost = ceil(tokens * hold.output_rate)
hold.tokens, hold.cost = hold.tokens + tokens, hold.cost + cost
add_held(hold.account, tokens, cost)
put(key.hold(ARGV[1]), hold, now + LAPSED_HOLD_LIFE)
commit()
return { tokens, tightest, busy }
