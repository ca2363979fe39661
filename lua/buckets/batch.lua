-- ARGV[1] is the batch and the reply is one string, both as `wire.rs` in ratelimit-redis lays
-- them out. Every key is read once, at the start, and written at most once, at the end.

local ALGORITHMS = {
  token_bucket, token_bucket, fixed_window, sliding_window, penalty, sliding_log, concurrent,
}
local LEAKY_BUCKET, PENALTY = 2, 5

-- A counter is stored as three doubles, or in 12 bytes where that loses nothing: its use in steps,
-- the low 40 bits of its time, and its aux.
local LONG, SHORT, SPAN = '<ddd', '<I5I5I2', 2 ^ 40

-- Use admitted on credit arrives up to a second late, and must find the use that it overlapped with.
local LINGER = 1.2 * SECOND

local batch = ARGV[1]
local instance, meter_count, claim_count, cursor = unpack_at('<I4HH', batch)

local meters, loaded = {}, {}
for index = 1, meter_count do
  local kind, size, rate, period, extra
  kind, size, rate, period, extra, cursor = unpack_at('<Bdddd', batch, cursor)
  loaded[kind] = loaded[kind] or ALGORITHMS[kind]()
  meters[index] = {
    algorithm = loaded[kind],
    size = size,
    rate = rate,
    interval = 1 / rate,
    period = period,
    extra = extra,
    takes_any_cost = kind == LEAKY_BUCKET or kind == PENALTY,
  }
end

local function advanced(meter, used, at, aux, to)
  if at > to + CLOCK_SLACK then
    at = to
  elseif at > to then
    to = at
  end
  used, aux = meter.algorithm.advance(meter, used, at, aux, to)
  return used, to, aux
end

-- Written under another rate, or by a clock that has been set back since.
local function is_outdated(meter, at, aux)
  return at > now + CLOCK_SLACK or (meter.algorithm.is_paced and aux ~= meter.extra)
end

local function expiry(meter, used, at, aux)
  return at + meter.algorithm.time_to_idle(meter, used, at, aux) + LINGER
end

local function counted(meter, used, at, aux)
  local weigh = meter.algorithm.used
  return weigh and weigh(meter, used, at, aux) or used
end

-- The reply's numbers: the time, four for each bucket, and one for each claim. Until the end, a
-- bucket's four are its counter and its prepayment; `at` is zero if it is not in use.
local numbers = { now }
local meter_of, list_of, is_changed = {}, {}, {}

for index, stored in ipairs(redis.call('MGET', unpack(KEYS))) do
  local which, reset, prepay, settlements
  which, reset, prepay, settlements, cursor = unpack_at('<HBdH', batch, cursor)
  local meter = meters[which]
  local algorithm = meter.algorithm
  local used, at, aux, list, changed = 0, 0, 0, nil, false
  if reset == 1 then
    changed, stored = stored and true, false
  end
  if algorithm.List then
    list = algorithm.List.open(meter, stored)
    list.taken, list.dearest, list_of[index] = 0, 1, list
  elseif stored and #stored == 12 then
    used, at, aux = unpack_at(SHORT, stored)
    used, at = used * STEP, now + SPAN / 2 - (now + SPAN / 2 - at) % SPAN
  elseif stored and #stored == 24 then
    used, at, aux = unpack_at(LONG, stored)
  end

  -- Whether a key that is about to expire is still there must make no difference.
  if settlements > 0 and at > 0 and not is_outdated(meter, at, aux)
    and expiry(meter, used, at, aux) <= now then
    used, at, aux = 0, 0, 0
  end
  for _ = 1, settlements do
    local amount, dated, capped
    amount, dated, capped, cursor = unpack_at('<ddB', batch, cursor)
    dated = dated < now and dated or now
    if not list then
      used, at, aux = advanced(meter, used, at, aux, at > now and now or at > dated and at or dated)
    end
    if capped == 1 then
      amount = min(amount, max(meter.size - (list and list.total or counted(meter, used, at, aux)), 0))
    end
    if list then
      algorithm.settle(meter, list, floor(amount + 0.5), dated, instance)
    else
      used, aux = algorithm.settle(meter, used, at, aux, amount, dated)
      changed = true
      if expiry(meter, used, at, aux) <= now then
        used, at, aux, changed = 0, 0, 0, stored and true or reset == 1
      end
    end
  end

  if at > 0 and is_outdated(meter, at, aux) then
    used, at, aux = advanced(meter, used, at, aux, now)
    changed = true
  end
  local base = index * 4
  numbers[base - 2], numbers[base - 1], numbers[base], numbers[base + 1] = used, at, aux, prepay
  meter_of[index], is_changed[index] = meter, changed
end

-- What a bucket holds now, and its counter.
local function read(index)
  local list = list_of[index]
  if list then
    return list.total + list.taken
  end
  local meter, base = meter_of[index], index * 4
  local used, at, aux = advanced(meter, numbers[base - 2], numbers[base - 1], numbers[base], now)
  return counted(meter, used, at, aux), used, at, aux
end

local function take(index, cost, used, at, aux)
  local list, base = list_of[index], index * 4
  if list then
    list.taken = list.taken + cost
  else
    numbers[base - 2], numbers[base - 1], numbers[base] = used + cost, at, aux
    is_changed[index] = true
  end
end

-- The claims of the ask at hand that fit, as five arguments of `take` each.
local fitting, fitting_end, is_granted = {}, 0, true
local count = #KEYS * 4 + 1
for _ = 1, claim_count do
  local index, cost, shadow, is_last
  index, cost, shadow, is_last, cursor = unpack_at('<HdBB', batch, cursor)
  local meter, list = meter_of[index], list_of[index]
  local held, used, at, aux = read(index)
  count = count + 1
  numbers[count] = held
  if list and cost > list.dearest then
    list.dearest = cost
  end
  if cost > 0 and held + (meter.takes_any_cost and min(cost, 1) or cost) > meter.size then
    is_granted = is_granted and shadow == 1
  elseif cost > 0 and held >= 0 then
    local n = fitting_end
    fitting[n + 1], fitting[n + 2], fitting[n + 3], fitting[n + 4], fitting[n + 5] = index, cost, used, at, aux
    fitting_end = n + 5
  end
  if is_last == 1 then
    for n = 1, is_granted and fitting_end or 0, 5 do
      take(fitting[n], fitting[n + 1], fitting[n + 2], fitting[n + 3], fitting[n + 4])
    end
    fitting_end, is_granted = 0, true
  end
end

for index, key in ipairs(KEYS) do
  local meter, list, base = meter_of[index], list_of[index], index * 4
  local algorithm = meter.algorithm
  if numbers[base + 1] > 0 then
    local held, used, at, aux = read(index)
    numbers[base + 1] = max(min(floor(meter.size - held), numbers[base + 1]), 0)
    if numbers[base + 1] > 0 then
      take(index, numbers[base + 1], used, at, aux)
    end
  end

  local text, expires_at
  if list then
    if list.taken > 0 then
      algorithm.take(list, list.taken, instance)
    end
    local is_full = list.total + list.dearest > meter.size
    numbers[base - 2], numbers[base - 1] = list.total, now
    numbers[base] = is_full and algorithm.wait(meter, list, list.dearest) or 0
    if list.is_changed then
      is_changed[index], text, expires_at = true, algorithm.List.close(meter, list)
    end
  elseif is_changed[index] then
    local used, at, aux = numbers[base - 2], numbers[base - 1], numbers[base]
    expires_at = expiry(meter, used, at, aux)
    if expires_at <= now then
      text = nil
    elseif used < SPAN * STEP and aux >= 0 and aux < 65536 and aux % 1 == 0 and expires_at - at < SPAN / 4 then
      text = pack(SHORT, used / STEP, at % SPAN, aux)
    else
      text = pack(LONG, used, at, aux)
    end
  end

  if text then
    redis.call('PSETEX', key, string.format('%d', (expires_at - now) / 1000 + 1), text)
  elseif is_changed[index] then
    redis.call('DEL', key)
  end
end

-- Lua's stack holds 8,000 values.
local reply = ''
for first = 1, count, 4000 do
  local last = min(first + 3999, count)
  reply = reply .. pack('<' .. string.rep('d', last - first + 1), unpack(numbers, first, last))
end
return reply
