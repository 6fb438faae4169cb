-- Claims the lowest whole groups that a task has not taken, as `claims/ledger.rs` does.
-- ARGV: the claim's id, the queue's id, the task, the group's size, the number of samples, the lease
-- in milliseconds, and the fields.
-- Returns 'claimed', 'few', 'unordered' or 'again', and then the indexes that were found.
local id, task, size, wanted = ARGV[1], ARGV[3], tonumber(ARGV[4]), tonumber(ARGV[5])
local fields, time, found = {}, now(), {}
for at = 7, #ARGV do fields[at - 6] = ARGV[at] end
ignore_maxmemory()
for _, late in ipairs(call('ZRANGEBYSCORE', leases, '-inf', time)) do drop_claim(late) end
local earlier = call('HGET', claims, id)
if earlier then
  call('ZADD', leases, time + ARGV[6], id)
  return { 'claimed', cmsgpack.unpack(earlier).indexes }
end
if not is_ordered() then return { 'unordered', {} } end

local stored, needs = call('HGET', queues, ARGV[2]), {}
for _, field in ipairs(fields) do needs[field] = true end
local queue = stored and cmsgpack.unpack(stored)
  or { id = ARGV[2], task = task, group = size, needs = needs, cursor = sample_of('0') }

-- Other clients wait while a script runs, so it skips only this many samples and groups.
local patience, cursor = 2000, queue.cursor
local function take(first)
  local members = {}
  for step = 0, size - 1 do
    local digits = digits_of(plus(first, step))
    for _, field in ipairs(fields) do
      if call('HEXISTS', index, digits .. '@' .. field) == 0 then return false end
    end
    if call('HEXISTS', taken, digits .. '@' .. task) == 1 then return false end
    members[step + 1] = digits
  end
  for _, digits in ipairs(members) do found[#found + 1] = digits end
  return true
end

local after, known, scanned = '[' .. queue.id, {}, {}
while #found < wanted and patience > 0 do
  local page = call('ZRANGEBYLEX', candidates, after, '(' .. queue.id .. ':', 'LIMIT', 0,
    (wanted - #found) / size)
  if #page == 0 then break end
  for _, member in ipairs(page) do
    if take(member:sub(-20)) then
      known[#known + 1] = member
    else
      call('ZREM', candidates, member)
      patience = patience - 1
    end
  end
  after = '(' .. page[#page]
end
while #found < wanted and patience > 0 and queue.cursor do
  local sample, is_ready = seek(fields, queue.cursor)
  local first = is_ready and group_start(sample, size)
  queue.cursor = sample and group_start(sample, size)
  -- A group is either taken now or incomplete, unless the scan has only got to its start.
  if sample and (first or queue.cursor < sample) then queue.cursor = plus(queue.cursor, size) end
  if first and take(first) then scanned[#scanned + 1] = first else patience = patience - 1 end
end
if not stored or queue.cursor ~= cursor then call('HSET', queues, queue.id, cmsgpack.pack(queue)) end

if #found < wanted then
  for _, first in ipairs(scanned) do call('ZADD', candidates, 0, queue.id .. first) end
  return { patience > 0 and 'few' or 'again', found }
end
for _, member in ipairs(known) do call('ZREM', candidates, member) end
for _, digits in ipairs(found) do call('HSET', taken, digits .. '@' .. task, id) end
call('HSET', claims, id, cmsgpack.pack({ task = task, indexes = found }))
call('ZADD', leases, time + ARGV[6], id)
return { 'claimed', found }
