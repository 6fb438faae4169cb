-- Makes a put's cells ready, all at once.
-- ARGV: the put's id, its number of bundles, and each field's name and type.
-- Returns 'stored', 'conflict' or 'ended'.
local put, count = ARGV[1], tonumber(ARGV[2])
if call('ZSCORE', committed, put) then
  -- This write makes the client's `WAIT` cover the earlier one, whose reply was lost.
  ignore_maxmemory()
  call('ZINCRBY', committed, 1, put)
  return 'stored'
end
for at = 3, #ARGV, 2 do
  local stored = call('HGET', schema, ARGV[at])
  if stored and stored ~= ARGV[at + 1] then return 'conflict' end
end
if not call('ZSCORE', puts, put) then return 'ended' end
for number = 0, count - 1 do
  if call('HEXISTS', staged, put .. '.' .. number) == 0 then return 'ended' end
end

call('ZADD', committed, now(), put)
for at = 3, #ARGV, 2 do call('HSET', schema, ARGV[at], ARGV[at + 1]) end
for number = 0, count - 1 do
  local bundle, entries, former = put .. '.' .. number, {}, {}
  local keys = words(call('HGET', staged, bundle))
  for at, home in ipairs(call('HMGET', index, unpack(keys))) do
    entries[2 * at - 1], entries[2 * at] = keys[at], bundle
    if home then append(former, home, keys[at]) end
  end
  call('HSET', index, unpack(entries))
  call('HSET', bundles, bundle, 'live')
  call('HDEL', staged, bundle)
  announce(keys)
  discard(former)
end
call('ZREM', puts, put)
return 'stored'
