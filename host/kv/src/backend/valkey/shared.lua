-- The start of every script. KEYS are a partition's records, in the order of `RECORDS`, and a receipt.
-- A client sends a script again if the reply is lost, so each is safe to repeat.
local index, schema, bundles, order, puts, staged, garbage, queues, candidates, taken, claims, leases,
  committed, receipt = unpack(KEYS)
local call = redis.call

local function now()
  local time = call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

-- A server that is out of memory lets a script go on once it has written. Freeing memory needs that.
local function ignore_maxmemory() call('HDEL', schema, '') end

-- A "sample" is an index in 20 digits. It sorts as text, and Lua's numbers have only 53 bits.
local function sample_of(digits) return string.rep('0', 20 - #digits) .. digits end
local function digits_of(sample) return sample:match('^0*(%d+)$') end
local function halves(sample) return tonumber(sample:sub(1, 10)), tonumber(sample:sub(11)) end

local function plus(sample, step)
  if step == 0 then return sample end
  local high, low = halves(sample)
  return string.format('%010d%010d', high + math.floor((low + step) / 1e10), (low + step) % 1e10)
end

local function group_start(sample, size)
  if size == 1 then return sample end
  local high, low = halves(sample)
  return plus(sample, -(((high % size) * (1e10 % size) + low) % size))
end

local function parse_key(key)
  local digits, field = key:match('^(%d+)@(.*)$')
  return sample_of(digits), field
end

local function words(text)
  local list = {}
  for word in text:gmatch('%Z+') do list[#list + 1] = word end
  return list
end

local known_queues
local function all_queues()
  if not known_queues then
    known_queues = {}
    for _, packed in ipairs(call('HVALS', queues)) do
      known_queues[#known_queues + 1] = cmsgpack.unpack(packed)
    end
  end
  return known_queues
end

-- Has a queue look at a sample's group again, unless its scan has yet to get there.
local function offer(queue, sample)
  local first = group_start(sample, queue.group)
  if first ~= queue.offered and (not queue.cursor or first < queue.cursor) then
    queue.offered = first
    call('ZADD', candidates, 0, queue.id .. first)
  end
end

-- Lists at most some hundred cells in `order`, and tells the queues that need their fields.
local function announce(keys)
  local members, all = {}, all_queues()
  for at, key in ipairs(keys) do
    local sample, field = parse_key(key)
    members[2 * at - 1], members[2 * at] = '0', field .. '\0' .. sample
    for _, queue in ipairs(all) do
      if queue.needs[field] then offer(queue, sample) end
    end
  end
  if #keys > 0 then call('ZADD', order, unpack(members)) end
end

-- False for cells that were written without `order`, until `reorder.lua` has run.
local function is_ordered() return call('ZCARD', order) == call('HLEN', index) end

-- The lowest sample from `from` up that can have all fields, and whether it has. Nil if none can.
local function seek(fields, from)
  for at, field in ipairs(fields) do
    local found = call('ZRANGEBYLEX', order, '[' .. field .. '\0' .. from, '(' .. field .. '\1',
      'LIMIT', 0, 1)[1]
    if not found then return nil end
    found = found:sub(-20)
    if at > 1 and found ~= from then return found, false end
    from = found
  end
  return from, true
end

-- Notes cells that have left the index as garbage. `former` has a list of keys for each bundle.
local function discard(former)
  for bundle, keys in pairs(former) do
    call('SADD', garbage, bundle .. '\0' .. table.concat(keys, '\0'))
  end
end

local function append(lists, name, item)
  lists[name] = lists[name] or {}
  table.insert(lists[name], item)
end

-- Ends a claim. Its samples return to the pool unless it is done.
local function drop_claim(id)
  local packed = call('HGET', claims, id)
  local claim = packed and cmsgpack.unpack(packed)
  for _, digits in ipairs(claim and claim.indexes or {}) do
    local key = digits .. '@' .. claim.task
    if call('HGET', taken, key) == id then
      call('HDEL', taken, key)
      for _, queue in ipairs(all_queues()) do
        if queue.task == claim.task then offer(queue, sample_of(digits)) end
      end
    end
  end
  call('HDEL', claims, id)
  call('ZREM', leases, id)
end

