-- Makes cells absent, all at once. Tasks forget a sample that has no cell left.
-- ARGV: the cells' keys. Returns how many there were.
ignore_maxmemory()
if call('EXPIRE', receipt, 600) == 1 then return tonumber(call('GET', receipt)) end
local count, former, touched = 0, {}, {}
for _, key in ipairs(ARGV) do
  local bundle = call('HGET', index, key)
  if bundle then
    local sample, field = parse_key(key)
    call('HDEL', index, key)
    call('ZREM', order, field .. '\0' .. sample)
    append(former, bundle, key)
    count, touched[sample] = count + 1, true
  end
end
discard(former)

local fields = call('HKEYS', schema)
local function has_a_cell(digits)
  for _, field in ipairs(fields) do
    if call('HEXISTS', index, digits .. '@' .. field) == 1 then return true end
  end
end
for sample in pairs(#all_queues() > 0 and touched or {}) do
  local digits = digits_of(sample)
  if not has_a_cell(digits) then
    for _, queue in ipairs(all_queues()) do call('HDEL', taken, digits .. '@' .. queue.task) end
  end
end
call('SET', receipt, count, 'EX', 600)
return count
