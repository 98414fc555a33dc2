-- A session's record, and how long the keys that belong to it live.
local SESSION_LIFE = 8 * DAY

local function session_of(account)
  local name = key.session(account.session)
  local session = find(name)
  if not session then
    session = { started = now, inferred = account.inferred, agent = account.agent, user = account.user, team = account.team }
    put(name, session, now + HOUR)
  end
  return session
end

-- One-shot traffic must not fill Redis.
local function is_brief(session)
  return session.inferred and (session.calls or 0) + (session.open or 0) + (session.refused or 0) < 2
end

local function session_end(session) return now + (is_brief(session) and HOUR or SESSION_LIFE) end

local function keep_session(id, session) put(key.session(id), session, session_end(session)) end

-- A sliding window, approximated from the current fixed window and the one before.
local function slide(window, length)
  local passed = floor((now - window.at) / length)
  if passed > 0 then
    window.tokens_before = passed == 1 and window.tokens or 0
    window.cost_before = passed == 1 and window.cost or 0
    window.tokens, window.cost = 0, 0
    window.at = passed == 1 and window.at + length or now
  end
end

local function recent(window, length, unit)
  if not window then return 0 end
  slide(window, length)
  return window[unit] + floor((window[unit .. '_before'] or 0) * (1 - (now - window.at) / length))
end

local function add_recent(window, length, tokens, cost)
  window = window or { at = now, tokens = 0, cost = 0 }
  slide(window, length)
  add(window, 'tokens', tokens)
  add(window, 'cost', cost)
  return window
end
