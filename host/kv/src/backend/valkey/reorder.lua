-- Fills `order` from the index, a part in each call.
-- ARGV: the cursor, '0' at first. Returns the next one, which is '0' at the end.
if is_ordered() then return '0' end
if call('ZCARD', order) > call('HLEN', index) then call('UNLINK', order) end
local page = call('HSCAN', index, ARGV[1], 'COUNT', 1000)
for at = 1, #page[2], 2 do announce({ page[2][at] }) end
return page[1]
