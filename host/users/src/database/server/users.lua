-- Everything that is done to a store of users. A client sends it again if the reply is lost.
-- KEYS: the store's header, states, tallies and locks, and the client's receipt.
-- ARGV: the action, the store's id, and then the action's own arguments.
-- Returns a verdict, the store's revision, and two lists.
local header, states, tallies, locks, receipt = unpack(KEYS)
local call, action = redis.call, ARGV[1]
local time = call('TIME')
local micros = time[1] * 1e6 + time[2]
local function whole(number) return string.format('%.0f', number) end

-- ARGV: the id and k of a store to make if there is none, or else ''.
if action == 'open' then
  if ARGV[2] ~= '' and call('EXISTS', header, states, tallies) == 0 then
    call('HSET', header, 'id', ARGV[2], 'k', ARGV[3], 'revision', 0, 'count', 0, 'folds', 0)
  end
  if call('EXISTS', header) == 0 then
    return { call('EXISTS', states, tallies) == 0 and 'absent' or 'lost', 0, {}, {} }
  end
  return { 'ok', call('HGET', header, 'revision'), call('HMGET', header, 'id', 'k'), {} }
end

local id, revision, count, folds = unpack(call('HMGET', header, 'id', 'revision', 'count', 'folds'))
if id ~= ARGV[2] then return { 'gone', 0, {}, {} } end
if call('HLEN', states) ~= tonumber(count) then return { 'lost', 0, {}, {} } end
local function reply(verdict, first, second) return { verdict, revision, first or {}, second or {} } end

-- A server that is out of memory lets a script go on once it has written. Deleting needs that.
local function ignore_maxmemory() call('HDEL', header, '') end

-- The records of the users in ARGV from `first` on. If one is absent, also the tallies.
local function read(first)
  local records, needs_tallies = {}, first > #ARGV
  for at = first, #ARGV do
    records[#records + 1] = call('HGET', states, ARGV[at])
    needs_tallies = needs_tallies or not records[#records]
  end
  if not needs_tallies then return reply('ok', records) end
  records[#records + 1] = count
  return reply('ok', records, call('LRANGE', tallies, 0, -1))
end

-- A lock is a writer's token, a space and a deadline.
local function unlock(token, user)
  if (call('HGET', locks, user) or ''):match('^%x+') == token then call('HDEL', locks, user) end
end

if action == 'read' then return read(3) end

-- ARGV: the writer's token, the lease in milliseconds, and the users.
if action == 'lock' then
  for at = 5, #ARGV do
    local holder, deadline = (call('HGET', locks, ARGV[at]) or ''):match('^(%x+) (%d+)$')
    if holder and holder ~= ARGV[3] and tonumber(deadline) > micros then return reply('busy') end
  end
  ignore_maxmemory()
  local lock = ARGV[3] .. ' ' .. whole(micros + ARGV[4] * 1000)
  for at = 5, #ARGV do call('HSET', locks, ARGV[at], lock) end
  return read(5)
end

-- ARGV: the writer's token, and the users.
if action == 'unlock' then
  for at = 4, #ARGV do unlock(ARGV[3], ARGV[at]) end
  return reply('ok')
end

-- A lock may lapse, or be lost in a failover, so it is the revisions that keep an update from being lost.
-- ARGV: the writer's token, the tally's change or '', whether nothing is put, and for each user the
-- id, the revision that was read or '', and the new state, '' to keep it or '-' to delete it.
-- Returns the number of tallies.
if action == 'commit' then
  local token, earlier = ARGV[3], call('GET', receipt)
  if earlier and earlier:match('^%x+') == token then
    call('EXPIRE', receipt, 600)
    revision = earlier:match('%d+$')
    return reply('ok', { '0' })
  end
  for at = 6, #ARGV, 3 do
    if (call('HGET', states, ARGV[at]) or ''):match('^%d*') ~= ARGV[at + 1] then return reply('stale') end
  end
  if ARGV[5] == '1' then ignore_maxmemory() end
  -- With the time in it, a revision is not given out again after a failover has undone a write.
  revision = whole(math.max(revision + 1, micros))
  call('SET', receipt, token .. ' ' .. revision, 'EX', 600)
  for at = 6, #ARGV, 3 do
    local user, state = ARGV[at], ARGV[at + 2]
    if state == '-' then
      call('HDEL', states, user)
    elseif state ~= '' then
      call('HSET', states, user, revision .. ':' .. state)
    end
    unlock(token, user)
  end
  call('HSET', header, 'revision', revision, 'count', call('HLEN', states))
  if ARGV[4] ~= '' then call('RPUSH', tallies, ARGV[4]) end
  return reply('ok', { whole(call('LLEN', tallies)) })
end

-- Returns how often the tallies have been folded, and the tallies.
if action == 'tallies' then return reply('ok', { folds }, call('LRANGE', tallies, 0, -1)) end

-- ARGV: how often they had been folded, how many tallies were added up, and their total.
if action == 'fold' then
  if folds ~= ARGV[3] then return reply('stale') end
  call('LTRIM', tallies, ARGV[4], -1)
  call('LPUSH', tallies, ARGV[5])
  call('HINCRBY', header, 'folds', 1)
  return reply('ok')
end
