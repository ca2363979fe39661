-- ARGV: the operation, the channel for hints, the keys' lifetime in milliseconds (0 for no end),
-- and then the operation's own arguments.
local operation, channel, lifetime = ARGV[1], ARGV[2], tonumber(ARGV[3])
local FIRST = 4

local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]

-- Lua's own conversion keeps only 14 digits.
local function whole(number)
  return string.format('%.0f', number)
end

-- Without the right to publish, changes still spread by polling.
local function hint()
  redis.pcall('PUBLISH', channel, '')
end

-- Renewing only past half the lifetime keeps polls from being writes.
local function renew()
  if lifetime == 0 then return end
  for _, key in ipairs(KEYS) do
    local left = redis.call('PTTL', key)
    if left ~= -2 and left < lifetime / 2 then redis.pcall('PEXPIRE', key, whole(lifetime)) end
  end
end

local operations = {}

local function run()
  local reply = operations[operation]()
  renew()
  return reply
end
