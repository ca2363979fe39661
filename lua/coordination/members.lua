
-- A sorted set of instances by their last heartbeat, and a hash of their reports.
local members, reports = KEYS[1], KEYS[2]
local presence, instance = tonumber(ARGV[FIRST]), ARGV[FIRST + 1]

local function remove(member)
  redis.call('ZREM', members, member)
  redis.call('HDEL', reports, member)
end

function operations.beat()
  for _, absent in ipairs(redis.call('ZRANGEBYSCORE', members, '-inf', whole(now - presence))) do
    remove(absent)
  end
  local joined = redis.call('ZADD', members, whole(now), instance)
  if joined == 1 then hint() end
  local stalest = redis.call('ZRANGE', members, 0, 0, 'WITHSCORES')[2]
  return { now, redis.call('ZCARD', members), joined, tonumber(stalest) }
end

function operations.leave()
  remove(instance)
  hint()
end

function operations.report()
  if redis.call('ZSCORE', members, instance) then
    redis.call('HSET', reports, instance, ARGV[FIRST + 2])
  end
end

function operations.reports()
  local found = {}
  for _, member in ipairs(redis.call('ZRANGEBYSCORE', members, whole(now - presence), '+inf')) do
    found[#found + 1] = redis.call('HGET', reports, member) or nil
  end
  return found
end

return run()
