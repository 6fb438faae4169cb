-- Makes cells absent, all at once.
-- KEYS: the partition's index, schema and bundles, and a receipt. ARGV: the cells' keys.
-- Returns the key and the bundle of each cell that there was.
-- A client sends a command again if a signal makes it miss the reply.
local receipt = redis.call('GET', KEYS[4])
if receipt then return cmsgpack.unpack(receipt) end
local reply = {}
for _, key in ipairs(ARGV) do
  local bundle = redis.call('HGET', KEYS[1], key)
  if bundle then
    redis.call('HDEL', KEYS[1], key)
    reply[#reply + 1] = key
    reply[#reply + 1] = bundle
  end
end
if #reply > 0 then redis.call('SET', KEYS[4], cmsgpack.pack(reply), 'EX', 600) end
return reply
