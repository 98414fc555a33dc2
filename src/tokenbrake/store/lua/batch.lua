-- Settles some calls, then admits others into the room that this leaves.
-- ARGV: the worker's id, the last sequence number that it saw applied, a deadline, and the number of settlements.
-- Then per settlement a sequence number, itself, a thread memo, a timeline entry and a parked job. Then the admissions.
-- Returns the time, a receipt per settlement ('' for one that was applied before), and an answer and a memo per admission.
local FIRST_SETTLEMENT, SETTLEMENT_ARGS = 5, 5
local first_admission = FIRST_SETTLEMENT + SETTLEMENT_ARGS * ARGV[4]
local worker, receipts, answers = key.worker(ARGV[1]), {}, {}

-- A probe reads no record, so that a damaged one cannot prolong an outage.
local is_probe = #ARGV < FIRST_SETTLEMENT and ARGV[2] == '0'
-- A worker sends its settlements in order, so one number tells which were applied.
local applied = not is_probe and find(worker) or 0
-- A failover or a crash lost some, which the worker must send again first.
if applied < tonumber(ARGV[2]) then return { now } end

for position = FIRST_SETTLEMENT, first_admission - 1, SETTLEMENT_ARGS do
  local sequence, receipt = tonumber(ARGV[position]), ''
  if sequence > applied then
    receipt = settle(cmsgpack.unpack(ARGV[position + 1]), ARGV[position + 2], ARGV[position + 3], ARGV[position + 4])
    applied = sequence
    put(worker, applied, now + SESSION_LIFE)
  end
  receipts[#receipts + 1] = receipt
end

-- The sidecar has given up on late admissions, and may have settled their calls already.
if now <= tonumber(ARGV[3]) then
  for position = first_admission, #ARGV do
    answers[#answers + 1], answers[#answers + 2] = admit(cmsgpack.unpack(ARGV[position]))
  end
end

commit_tallies()
commit()
return { now, receipts, answers }
