-- Empties a partition, and ends its claims and the puts that are under way in it.
-- Returns the number of cells. Its bundles stay listed until they are deleted.
ignore_maxmemory()
if call('EXPIRE', receipt, 600) == 1 then return tonumber(call('GET', receipt)) end
local count = call('HLEN', index)
call('UNLINK', index, schema, order, puts, staged, queues, candidates, taken, claims, leases,
  committed)
for _, bundle in ipairs(call('HKEYS', bundles)) do
  call('HSET', bundles, bundle, 'dead')
  call('SADD', garbage, bundle)
end
call('SET', receipt, count, 'EX', 600)
return count
