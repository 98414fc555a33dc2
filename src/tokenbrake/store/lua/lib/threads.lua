-- A thread is one conversation. Each call leaves links, named by hashes of what the next turn will show,
-- that lead back to it. Conversations that are alike so far share a link, and each claims one thread from it.
local MAX_THREADS_PER_LINK, SPENT_LINK_LIFE = 200, 10 * MINUTE

local function find_thread(links)
  for _, name in ipairs(links) do
    local link = find(key.link(name))
    if link then
      local id = link.threads[#link.threads]
      local thread = find(key.thread(id))
      if thread then return thread, id, name end
    end
  end
end

-- Fills in the account's session; returns the thread, its id and the link that led to it.
local function identify(account, links, call)
  if account.parent_session then
    local root = find(key.alias(account.parent_session)) or account.parent_session
    put(key.alias(account.session), root, now + DAY)
    account.session, account.parent_session = root, nil
  end
  local thread, id, link = find_thread(links)
  if account.inferred then
    account.session = thread and thread.session or account.session
    account.opens = not thread
  end
  return thread, id or call, link
end

-- The last thread stays, for a client that sends the same turn again.
local function claim_link(name)
  local link = find(key.link(name))
  if #link.threads == 1 and link.expires >= now + SPENT_LINK_LIFE then return end
  if #link.threads > 1 then table.remove(link.threads) end
  link.expires = max(link.expires, now + SPENT_LINK_LIFE)
  put(key.link(name), link, link.expires)
end

local function remove_thread(link, id)
  for position, each in ipairs(link.threads) do
    if each == id then return table.remove(link.threads, position) end
  end
end

local function retire_link(name, id)
  local link = find(key.link(name))
  if not link or not remove_thread(link, id) then return end
  if #link.threads == 0 then
    link.threads[1], link.expires = id, min(link.expires, now + SPENT_LINK_LIFE)
  end
  put(key.link(name), link, link.expires)
end

local function add_link(name, id, expires)
  local link = find(key.link(name)) or { threads = {}, expires = 0 }
  remove_thread(link, id)
  if #link.threads >= MAX_THREADS_PER_LINK then table.remove(link.threads, 1) end
  link.threads[#link.threads + 1], link.expires = id, max(link.expires, expires)
  put(key.link(name), link, link.expires)
end

local function save_thread(update, memo, session_id, session)
  local thread = find(key.thread(update.id)) or { links = {}, calls = 0 }
  thread.session, thread.calls = session_id, thread.calls + 1
  if memo ~= '' then thread.memo = memo end
  thread.anchor = update.anchor or thread.anchor
  thread.context = update.context or thread.context
  -- Side calls, such as a title for the chat, never get a second turn.
  local expires = thread.calls < 2 and now + HOUR or session_end(session)
  if update.answered then
    for _, name in ipairs(thread.links) do retire_link(name, update.id) end
    if thread.retry_link then drop(key.link(thread.retry_link)) end
    thread.links, thread.retry_link = update.links, nil
  else
    thread.retry_link = update.links[1]
  end
  for _, name in ipairs(update.links) do
    add_link(name, update.id, update.answered and expires or now + SPENT_LINK_LIFE)
  end
  put(key.thread(update.id), thread, expires)
end

-- The input estimate, corrected by what the provider last reported for this thread.
local function anchored_input(op, estimate, thread)
  if op.chained then return estimate + (thread and thread.context or op.unseen_input) end
  local anchor = thread and thread.anchor
  if not anchor then return estimate + op.unseen_input end
  local estimated, reported = anchor[1], anchor[2]
  if estimate <= estimated then return ceil(reported * estimate / estimated) end
  return reported + ceil((estimate - estimated) * min(max(reported / estimated, 1), 1.5))
end

local RECENT_REQUESTS = 4

local function resends_of(session, request)
  for _, each in ipairs(session.requests or {}) do
    if each == request then return (session.resends or 0) + 1 end
  end
  return 0
end

local function note_answered(session, request)
  session.resends = resends_of(session, request)
  if session.resends > 0 then return end
  session.requests = session.requests or {}
  if #session.requests >= RECENT_REQUESTS then table.remove(session.requests, 1) end
  table.insert(session.requests, request)
end
