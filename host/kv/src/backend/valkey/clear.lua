-- Empties a partition, and dooms the puts that are under way in it.
-- KEYS: the partition's index, schema and bundles, and a receipt.
-- Returns the number of cells, and the bundles to delete. They stay listed until that is done.
-- A client sends a command again if a signal makes it miss the reply.
local receipt = redis.call('GET', KEYS[4])
if receipt then return cmsgpack.unpack(receipt) end
local count, bundles = redis.call('HLEN', KEYS[1]), redis.call('HKEYS', KEYS[3])
-- This comes first, since a server that is out of memory lets a script go on once it has written.
redis.call('UNLINK', KEYS[1], KEYS[2], KEYS[3])
for _, bundle in ipairs(bundles) do
  redis.call('HSET', KEYS[3], bundle, 'dead')
end
redis.call('SET', KEYS[4], cmsgpack.pack({ count, bundles }), 'EX', 600)
return { count, bundles }
