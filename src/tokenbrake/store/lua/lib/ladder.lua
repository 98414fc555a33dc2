-- The degrade ladder. `offers` holds the call as it came (step 0), then each step that can be applied to it.
local PAST_THE_LAST_STEP = 4

local function step_above(offers, step)
  for _, offer in ipairs(offers) do
    if offer.step > step then return offer.step end
  end
  return PAST_THE_LAST_STEP
end

local function offer_at(offers, step)
  for position = #offers, 1, -1 do
    if offers[position].step <= step then return offers[position] end
  end
end

local function descend(ladder, offers, pressure)
  if ladder.step == 0 or now - ladder.stepped >= pressure.window then
    local step = step_above(offers, ladder.step)
    -- Only a rate relents by itself; other pressure must not lock a session out of the rest of its budget.
    if step < PAST_THE_LAST_STEP or pressure.rate then ladder.step, ladder.stepped = step, now end
  end
  ladder.calm_from, ladder.cause = now + pressure.wait, pressure.cause
end

local function recover(ladder, offers, recover_after)
  if ladder.step == PAST_THE_LAST_STEP then ladder.step = offers[#offers].step end
  while ladder.step > 0 and now - ladder.calm_from >= recover_after do
    ladder.step = offer_at(offers, ladder.step - 1).step
    ladder.calm_from, ladder.stepped = ladder.calm_from + recover_after, now
  end
end

-- Moves the session on the ladder. Returns the offer to serve, and whether the call must wait instead.
local function climb(ladder, offers, pressure, recover_after)
  if pressure then descend(ladder, offers, pressure) else recover(ladder, offers, recover_after) end
  local offer = offer_at(offers, ladder.step)
  return offer, pressure and pressure.rate and (ladder.step == PAST_THE_LAST_STEP or offer.step == 0)
end
