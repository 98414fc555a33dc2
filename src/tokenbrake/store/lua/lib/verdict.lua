-- Whether a call may go, as which offer, and with what output cap. With `shadow`, rules in shadow mode count too.
local PACED_OUTPUT, CALLS_TO_REGAIN_TRUST = 1024, 3

-- What a budget easily affords one call. A session's money is shared by few calls at once.
local function easy_share(budget, room)
  local is_own = budget.scope == 'session' or budget.scope == 'opening'
  return room / (is_own and budget.unit == 'cost' and 5 or 10)
end

local function each_rule(rules, shadow, visit)
  for position, rule in ipairs(rules) do
    if shadow or not rule.shadow then visit(rule, position) end
  end
end

local function each_budget(op, shadow, visit)
  each_rule(op.account.budgets, shadow, function(budget, position)
    if applies(budget, op.account) then visit(budget, bucket_of(budget, op.account), position) end
  end)
end

-- An offer with its input corrected, and the prices of the tier that this input falls in.
local function quote(op, offer, thread)
  local input = anchored_input(op, offer.input, thread)
  local priced = { offer = offer, input = input, held_input = input + offer.allowance }
  for _, tier in ipairs(offer.tiers) do
    if priced.held_input > tier[1] or not priced.input_rate then priced.input_rate, priced.output_rate = tier[2], tier[3] end
  end
  return priced
end

local function price_of(priced, unit, cap)
  local output = cap * priced.offer.choices
  if unit == 'tokens' then return priced.held_input + output end
  return ceil(priced.held_input * priced.input_rate + output * priced.output_rate) + priced.offer.fees
end

-- The highest output cap that fits in the room; negative when not even the input does.
local function cap_within(priced, unit, room)
  if price_of(priced, unit, 1) == 0 then return math.huge end
  local left, each = room - price_of(priced, unit, 0), unit == 'tokens' and 1 or priced.output_rate
  if each == 0 then return left < 0 and -1 or math.huge end
  return floor(left / (each * priced.offer.choices))
end

-- What a rate is charged until settlement. The whole cap would make every call with a generous one look too fast.
local function paced_tokens(op, priced)
  local output = min(priced.offer.cap or PACED_OUTPUT, PACED_OUTPUT)
  for _, rate in ipairs(op.account.rates) do
    if rate.unit == 'tokens' then output = min(output, floor(rate.limit / 8)) end
  end
  return priced.input + output
end

-- Returns the rate that refuses the call, and the pressure that starts the ladder; each may be nil.
local function check_rates(op, tokens, shadow)
  local refusing, pressure
  each_rule(op.account.rates, shadow, function(rate, position)
    local wait = rate_wait(rate, op.account, tokens)
    local over = { rate = position, wait = wait, window = rate.window, cause = 'rate' }
    if rate.degrades and wait > (pressure and pressure.wait or 0) then pressure = over end
    if not rate.degrades and wait > (refusing and refusing.wait or 0) then refusing = over end
  end)
  return refusing, pressure
end

local function budget_pressure(op, session, shadow)
  local rules, cause = op.ladder, nil
  if rules.outlier_cost and (session.cost or 0) >= rules.outlier_cost then cause = 'outlier' end
  each_budget(op, shadow, function(budget, bucket)
    local limit = limit_of(budget, bucket)
    if rules.on_fast_burn and burns_fast(budget, bucket, op.account, limit) then cause = 'fast_burn' end
    if rules.budget_share and (bucket[budget.unit] or 0) >= rules.budget_share * limit then cause = 'budget_share' end
  end)
  return cause and { wait = 0, window = rules.step_every, cause = cause }
end

local function is_distrusted(session)
  return session.objected and (session.calls or 0) - session.objected < CALLS_TO_REGAIN_TRUST
end

-- A steady session's allowance doubles until this call fits.
local function earn(op, session, priced, budget, bucket)
  if is_distrusted(session) or burns_fast(budget, bucket, op.account, allowance_of(budget, bucket)) then return end
  local need = price_of(priced, budget.unit, priced.offer.cap or priced.offer.modest_cap)
  while room_in(budget, bucket) < need and allowance_of(budget, bucket) < limit_of(budget, bucket) do
    add(bucket, 'earned', 1)
    put(budget_key(budget, op.account), bucket, bucket_end(budget, bucket, session))
  end
end

local function fit_budgets(op, session, priced, shadow, pressed)
  local offer = priced.offer
  local verdict = { outcome = 'held', step = offer.step, input = priced.input }
  local settled, free, easy, tightest, busiest = math.huge, math.huge, math.huge, nil, nil
  each_budget(op, shadow, function(budget, bucket, position)
    if budget.start and not pressed then earn(op, session, priced, budget, bucket) end
    local room, unheld = room_in(budget, bucket)
    local cap, cap_now = cap_within(priced, budget.unit, room), cap_within(priced, budget.unit, unheld)
    if cap < settled then settled, tightest = cap, position end
    if cap_now < free then free, busiest = cap_now, position end
    easy = min(easy, cap_within(priced, budget.unit, easy_share(budget, room) + price_of(priced, budget.unit, 0)))
  end)
  local written = max(offer.modest_cap, min(easy, offer.ample_cap or 0))
  local wanted = offer.cap or ((easy >= offer.worst_cap or not offer.lowest_cap) and offer.worst_cap or written)
  verdict.cap = min(wanted, settled)
  verdict.lowered = verdict.cap < (offer.cap or offer.worst_cap)
  verdict.budget = tightest
  local lowest = min(wanted, offer.lowest_cap or wanted)
  if settled < lowest then
    local budget = op.account.budgets[tightest]
    local bucket = bucket_of(budget, op.account)
    local left = limit_of(budget, bucket) - (bucket[budget.unit] or 0)
    local may_earn = cap_within(priced, budget.unit, left) >= lowest and not is_distrusted(session)
    verdict.outcome, verdict.cap = may_earn and 'unearned' or 'spent', 0
    verdict.need, verdict.left = price_of(priced, budget.unit, lowest), max(0, (room_in(budget, bucket)))
    verdict.wait = may_earn and op.account.burn_window or nil
  elseif free < verdict.cap then
    verdict.outcome, verdict.budget = 'busy', busiest
  end
  return verdict
end

local function decide(op, session, thread, shadow)
  local priced = quote(op, op.offers[1], thread)
  local refusing, pressure = check_rates(op, paced_tokens(op, priced), shadow)
  local field = shadow and 'shadow_ladder' or 'ladder'
  local ladder = session[field] or { step = 0 }
  if op.ladder and (shadow or not op.ladder.shadow) then
    pressure = pressure or budget_pressure(op, session, shadow)
    local offer, must_wait = climb(ladder, op.offers, pressure, op.ladder.recover_after)
    session[field] = ladder.step > 0 and ladder or nil
    priced, refusing = quote(op, offer, thread), refusing or (must_wait and pressure)
  end
  local verdict = fit_budgets(op, session, priced, shadow, pressure)
  verdict.cause = ladder.cause
  -- A spent budget outranks a rate: waiting would not help.
  if refusing and verdict.outcome ~= 'spent' then
    verdict.outcome, verdict.rate, verdict.wait = 'rate', refusing.rate, refusing.wait
  end
  return verdict, priced
end
