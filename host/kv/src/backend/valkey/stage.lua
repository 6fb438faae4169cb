-- Lists bundles of a put before they exist, so that those of a killed writer can be found.
-- ARGV: the put's id, the milliseconds until it counts as abandoned, the number of its earlier
-- bundles, and for each new bundle its cells' keys, joined by NULs.
-- Returns whether the put is still under way.
local put, earlier = ARGV[1], tonumber(ARGV[3])
if earlier > 0 and not call('ZSCORE', puts, put) then return 0 end
call('ZADD', puts, now() + ARGV[2], put)
for at = 4, #ARGV do
  local bundle = put .. '.' .. (earlier + at - 4)
  call('HSET', bundles, bundle, 'pending')
  call('HSET', staged, bundle, ARGV[at])
end
return 1
