
-- A hash of records, with the version in its nameless field, and a sorted set of the last edits
-- by version, each as "VERSION +added -removed". A version is the time of its edit, so one that
-- was lost in a failover or a restart is never used again, and its reader starts from scratch.
local records, journal = KEYS[1], KEYS[2]
local version = redis.call('HGET', records, '') or '0'

-- Replies with the version, 1 if the list starts from scratch, and the changes.
function operations.changes()
  local since = ARGV[FIRST]
  if since == version then return { version, 0, '' } end
  if since ~= '' and version ~= '0' and redis.call('ZCOUNT', journal, since, since) == 1 then
    local edits = redis.call('ZRANGEBYSCORE', journal, '(' .. since, '+inf')
    return { version, 0, table.concat(edits, ' ') }
  end
  return { version, 1, '+' .. table.concat(redis.call('HKEYS', records), ' +') }
end

function operations.fetch()
  local room, found = tonumber(ARGV[FIRST]), {}
  for i = FIRST + 1, #ARGV do
    local record = redis.call('HGET', records, ARGV[i])
    found[#found + 1] = record
    room = room - (record and #record or 0)
    if room < 0 then break end
  end
  return found
end

-- Takes the expected version or '', the journal's capacity, the number of records to add, their
-- keys and texts, and the keys to remove.
function operations.edit()
  local expected, capacity, additions = ARGV[FIRST], ARGV[FIRST + 1], ARGV[FIRST + 2]
  if expected ~= '' and expected ~= version then return 0 end
  local next_version = whole(math.max(now, version + 1))
  local edit, first_removal = { next_version }, FIRST + 3 + 2 * additions
  for i = FIRST + 3, first_removal - 1, 2 do
    if redis.call('HSETNX', records, ARGV[i], ARGV[i + 1]) == 1 then
      edit[#edit + 1] = '+' .. ARGV[i]
    end
  end
  for i = first_removal, #ARGV do
    if redis.call('HDEL', records, ARGV[i]) == 1 then edit[#edit + 1] = '-' .. ARGV[i] end
  end
  if #edit > 1 then
    -- A journal that has outlived its records says nothing about these.
    if version == '0' then redis.call('DEL', journal) end
    redis.call('HSET', records, '', next_version)
    redis.call('ZADD', journal, next_version, table.concat(edit, ' '))
    redis.call('ZREMRANGEBYRANK', journal, 0, -1 - capacity)
    hint()
  end
  return 1
end

return run()
