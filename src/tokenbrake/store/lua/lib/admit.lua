-- Holds room for a call in every budget and rate, or in none.

local function tightest_budget(op)
  local position, least, left
  each_budget(op, true, function(budget, bucket, each)
    local room = max(0, (room_in(budget, bucket)))
    local share = room / max(1, limit_of(budget, bucket))
    if budget.scope ~= 'opening' and (not least or share < least) then position, least, left = each, share, room end
  end)
  return position, left
end

local function hold_for(op, priced, cap)
  local offer = priced.offer
  return {
    account = op.account,
    tokens = price_of(priced, 'tokens', cap),
    cost = price_of(priced, 'cost', cap),
    paced = paced_tokens(op, priced),
    output_rate = priced.output_rate,
    estimate = {
      model = offer.model,
      input = priced.input,
      output = min(cap, offer.hidden_output),
      cost = ceil(priced.input * priced.input_rate + min(cap, offer.hidden_output) * priced.output_rate),
      estimated = 1,
    },
  }
end

-- Returns the answer, and the memo of the call's thread.
local function admit(op)
  -- An earlier try may have left a hold, which must not count against its own call.
  release(op)
  local account = op.account
  local thread, thread_id, link = identify(account, op.links, op.call)
  local session = session_of(account)
  local answer = {
    session = account.session,
    opens = account.opens,
    thread = thread_id,
    resumed = session.resumed,
    stopped = session.stopped ~= nil,
    resends = resends_of(session, op.request),
  }
  answer.tightest, answer.left = tightest_budget(op)
  if op.has_shadow then answer.shadow = decide(op, session, thread, true) end
  local verdict, priced = decide(op, session, thread, false)
  answer.verdict = verdict
  if verdict.outcome == 'held' and not (answer.stopped and op.obeys_stop) then
    -- Shadow mode holds what enforcing would, or later calls would seem to be short of room.
    local as_enforced = not op.obeys_stop and answer.shadow and answer.shadow.outcome == 'held'
    local cap = as_enforced and answer.shadow.cap or verdict.cap
    take_hold(op.call, hold_for(op, priced, cap), op.lease)
    if link then claim_link(link) end
    if op.parent then answer.edges = note_delegation(account.session, session, op.parent, op.node) end
  end
  if not session.last then list_session(account.session, session) end
  keep_session(account.session, session)
  return cmsgpack.pack(answer), thread and thread.memo or ''
end
