
-- A sorted set of entries by time, so that sending one again adds nothing.
local log = KEYS[1]

-- Takes the capacity, and then times and entries.
function operations.append()
  redis.call('ZADD', log, unpack(ARGV, FIRST + 1))
  redis.call('ZREMRANGEBYRANK', log, 0, -1 - ARGV[FIRST])
end

-- Takes the first and the last place, counted from the newest.
function operations.read()
  return redis.call('ZREVRANGE', log, ARGV[FIRST], ARGV[FIRST + 1])
end

return run()
