-- Makes cells absent, all at once.
-- KEYS: the partition's index, schema and bundles. ARGV: the cells' keys.
-- Returns the key and the bundle of each cell that there was.
local reply = {}
for _, key in ipairs(ARGV) do
  local bundle = redis.call('HGET', KEYS[1], key)
  if bundle then
    redis.call('HDEL', KEYS[1], key)
    reply[#reply + 1] = key
    reply[#reply + 1] = bundle
  end
end
return reply
