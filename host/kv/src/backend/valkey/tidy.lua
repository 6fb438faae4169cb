-- Hands out garbage to delete: a bundle's id, and the keys of its cells unless all of them go.
-- It first drops the receipt, and the note of a commit under the same id.
-- ARGV: the id of a put that has failed and its number of bundles, or '' and 0. Then the number of
-- bundles that are gone, their ids, and the garbage that has been deleted.
ignore_maxmemory()
call('UNLINK', receipt)
call('ZREM', committed, receipt:match('%x*$'))
call('ZREMRANGEBYSCORE', committed, '-inf', now() - 3600 * 1000)
local last_gone = 3 + ARGV[3]
for at = 4, last_gone do call('HDEL', bundles, ARGV[at]) end
for at = last_gone + 1, #ARGV do call('SREM', garbage, ARGV[at]) end

-- A failed put may have written to bundles after a clear had deleted and unlisted them.
local function abandon(put, written)
  local number = 0
  while call('HDEL', staged, put .. '.' .. number) == 1 or number < written do
    local bundle = put .. '.' .. number
    if call('HGET', bundles, bundle) ~= 'live' then
      call('HSET', bundles, bundle, 'dead')
      call('SADD', garbage, bundle)
    end
    number = number + 1
  end
  call('ZREM', puts, put)
end
if ARGV[1] ~= '' then abandon(ARGV[1], tonumber(ARGV[2])) end
for _, put in ipairs(call('ZRANGEBYSCORE', puts, '-inf', now())) do abandon(put, 0) end
return call('SRANDMEMBER', garbage, 256)
