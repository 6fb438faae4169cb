-- Makes a put's cells ready, all at once.
-- KEYS: the partition's index, schema and bundles.
-- ARGV: the number of fields, each one's name and type, and then for each bundle its id, its number
-- of cells and their keys.
-- Returns a verdict, and after 'stored' the key and the former bundle of each cell that was replaced.
local index, schema, bundles = KEYS[1], KEYS[2], KEYS[3]
local first_bundle = 2 + 2 * tonumber(ARGV[1])

for at = 2, first_bundle - 1, 2 do
  local stored = redis.call('HGET', schema, ARGV[at])
  if stored and stored ~= ARGV[at + 1] then return { 'conflict' } end
end

local starts, at = {}, first_bundle
while ARGV[at] do
  local state = redis.call('HGET', bundles, ARGV[at])
  -- A cluster's client sends a command again if the reply is lost.
  if state == 'live' then return { 'stored' } end
  if state ~= 'pending' then return { 'cleared' } end
  starts[#starts + 1] = at
  at = at + 2 + tonumber(ARGV[at + 1])
end

for at = 2, first_bundle - 1, 2 do
  redis.call('HSET', schema, ARGV[at], ARGV[at + 1])
end

local reply = { 'stored' }
for _, start in ipairs(starts) do
  local bundle, count, entries = ARGV[start], tonumber(ARGV[start + 1]), {}
  local former = redis.call('HMGET', index, unpack(ARGV, start + 2, start + 1 + count))
  for cell = 1, count do
    local key = ARGV[start + 1 + cell]
    entries[2 * cell - 1], entries[2 * cell] = key, bundle
    if former[cell] then
      reply[#reply + 1] = key
      reply[#reply + 1] = former[cell]
    end
  end
  redis.call('HSET', index, unpack(entries))
  redis.call('HSET', bundles, bundle, 'live')
end
return reply
