-- Ends or extends a claim. ARGV: its id, 'done', 'release' or 'renew', and milliseconds from now.
-- Returns what the claim was before: 'held', 'done' or 'gone'.
local id, action, time = ARGV[1], ARGV[2], now()
ignore_maxmemory()
local deadline, packed = call('ZSCORE', leases, id), call('HGET', claims, id)
if not deadline or not packed then return 'gone' end
if not cmsgpack.unpack(packed).indexes then
  -- This write makes the client's `WAIT` cover the earlier one, whose reply was lost.
  call('HSET', claims, id, packed)
  return 'done'
end
if tonumber(deadline) <= time then return 'gone' end

-- Whether a sample has been cleared, and its index given to another.
local function has_new_sample(claim)
  for _, digits in ipairs(claim.indexes) do
    local is_own = call('HGET', taken, digits .. '@' .. claim.task) == id
    for _, queue in ipairs(is_own and {} or all_queues()) do
      for field in pairs(queue.task == claim.task and queue.needs or {}) do
        if call('HEXISTS', index, digits .. '@' .. field) == 1 then return true end
      end
    end
  end
end
if action == 'release' then
  drop_claim(id)
elseif has_new_sample(cmsgpack.unpack(packed)) then
  drop_claim(id)
  return 'gone'
else
  if action == 'done' then call('HSET', claims, id, cmsgpack.pack({ done = true })) end
  call('ZADD', leases, time + ARGV[3], id)
end
return 'held'
