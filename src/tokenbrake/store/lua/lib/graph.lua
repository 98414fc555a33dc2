-- A session's delegation graph: a list of {parent, agent, times taken, when last taken, when last seen}.
local MAX_EDGES = 256
local PARENT, AGENT, TIMES, TAKEN, SEEN = 1, 2, 3, 4, 5

-- An agent makes many calls for one delegation. The edge is taken anew only once its parent was itself
-- delegated to in between. Returns the edges when the agent has delegated too, since only then can there be a cycle.
local function note_delegation(session_id, session, parent, agent)
  local graph = find(key.graph(session_id)) or { clock = 0, edges = {} }
  local edge, stalest, parent_entered, delegates = nil, 1, 0, false
  for position, each in ipairs(graph.edges) do
    if each[PARENT] == parent and each[AGENT] == agent then edge = each end
    if each[AGENT] == parent then parent_entered = max(parent_entered, each[TAKEN]) end
    if each[SEEN] < graph.edges[stalest][SEEN] then stalest = position end
    delegates = delegates or each[PARENT] == agent
  end
  if not edge then
    if #graph.edges >= MAX_EDGES then table.remove(graph.edges, stalest) end
    edge = { parent, agent, 0, 0, -1 }
    table.insert(graph.edges, edge)
  end
  graph.clock = graph.clock + 1
  if parent_entered > edge[SEEN] then edge[TIMES], edge[TAKEN] = edge[TIMES] + 1, graph.clock end
  edge[SEEN] = graph.clock
  put(key.graph(session_id), graph, session_end(session))
  return delegates and graph.edges or nil
end
