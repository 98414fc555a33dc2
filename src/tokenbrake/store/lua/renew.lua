-- Renews the leases of calls in flight. ARGV: a list of {call, lease, output seen so far}.
-- Returns the sessions that an operator stopped lately.
for _, renewal in ipairs(cmsgpack.unpack(ARGV[1])) do
  local call, length, output = unpack(renewal)
  local hold = find(key.hold(call))
  if hold and not hold.lapsed then
    local more = max(0, output - hold.estimate.output)
    add(hold.estimate, 'output', more)
    add(hold.estimate, 'cost', ceil(more * hold.output_rate))
    lease(call, hold, length)
  end
end
commit()
return redis.call('ZRANGE', key.stops, whole(now - MINUTE), '+inf', 'BYSCORE')
