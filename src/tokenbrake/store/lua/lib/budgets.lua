-- Budgets. A bucket counts tokens and cost, spent and held; the budgets of one scope and period share it.
local GRANTED, HELD = { tokens = 'granted_tokens', cost = 'granted_cost' }, { tokens = 'held_tokens', cost = 'held_cost' }
local budget_keys = {}

local function budget_key(budget, account)
  budget_keys[budget] = budget_keys[budget]
    or key.budget(budget.scope, budget.scope == 'session' and account.session or budget.id, budget.period)
  return budget_keys[budget]
end

-- Identical openings share a budget, which binds only calls that continue no thread.
local function applies(budget, account) return budget.scope ~= 'opening' or account.opens end

local function bucket_of(budget, account) return find(budget_key(budget, account)) or {} end

local function limit_of(budget, bucket) return budget.limit + (bucket[GRANTED[budget.unit]] or 0) end

local function bucket_end(budget, bucket, session)
  -- A day's grace, so that a call in flight at midnight finds the bucket that it was held in.
  local expires = budget.ends and budget.ends + DAY or FOR_LIFE
  if budget.scope == 'opening' and (bucket.calls or 0) < 2 then return now + HOUR end
  if budget.scope == 'session' and is_brief(session) then return now + HOUR end
  return expires
end

-- Calls `change` once on the session and once on each other bucket of the account.
local function change_buckets(account, change)
  local session = session_of(account)
  local seen = { [key.session(account.session)] = true }
  change(session)
  keep_session(account.session, session)
  for _, budget in ipairs(account.budgets) do
    local name = budget_key(budget, account)
    if applies(budget, account) and not seen[name] then
      local bucket = find(name) or {}
      seen[name] = true
      change(bucket)
      put(name, bucket, bucket_end(budget, bucket, session))
    end
  end
end

local function add_held(account, tokens, cost)
  change_buckets(account, function(bucket)
    add(bucket, 'held_tokens', tokens)
    add(bucket, 'held_cost', cost)
  end)
end

local function allowance_of(budget, bucket)
  local limit = limit_of(budget, bucket)
  if not budget.start then return limit end
  return min(limit, budget.start * 2 ^ (bucket.earned or 0) + limit - budget.limit)
end

-- What settled spend leaves, and what calls in flight leave of that.
local function room_in(budget, bucket)
  local room = allowance_of(budget, bucket) - (bucket[budget.unit] or 0)
  return room, room - (bucket[HELD[budget.unit]] or 0)
end

local function burns_fast(budget, bucket, account, of)
  return recent(bucket.burn, account.burn_window, budget.unit) >= account.burn_share * of
end
