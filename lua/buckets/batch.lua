-- ARGV[1] is the batch and the reply is one string, both as `wire.rs` in ratelimit-redis lays
-- them out. Every key is read at the start, and written at most once.
--
-- A call of a function or a new table costs as much as twenty other steps, so loops here do
-- without them where they can.

local LEAKY_BUCKET, PENALTY = 2, 5

-- A counter is stored as three doubles, or in 12 bytes where that loses nothing: its use in steps,
-- the low 40 bits of its time, and its aux.
local LONG, SHORT, SPAN = '<ddd', '<I5I5I2', 2 ^ 40

-- Use admitted on credit arrives up to a second late, and must find the use that it overlapped with.
local LINGER = 1.2 * SECOND

local keys, batch = KEYS, ARGV[1]
local instance, meter_count, claim_count, prepay_count, cursor = unpack_at('<I4HHH', batch)

local meters = {}
for index = 1, meter_count do
  local kind, size, rate, period, extra
  kind, size, rate, period, extra, cursor = unpack_at('<Bdddd', batch, cursor)
  local previous = meters[index - 1]
  meters[index] = {
    kind = kind,
    algorithm = previous and previous.kind == kind and previous.algorithm or algorithm_of(kind),
    size = size,
    rate = rate,
    interval = 1 / rate,
    period = period,
    extra = extra,
    takes_any_cost = kind == LEAKY_BUCKET or kind == PENALTY,
  }
end

-- Lifetimes are rounded up to 32 ms, so that a call formats few of them.
local lifetimes = {}

-- Stores a counter, or else a list's `text`, until `expires_at`.
local function write(key, expires_at, used, at, aux, text)
  if expires_at <= now then
    return call('DEL', key)
  elseif not text then
    if used < SPAN * STEP and aux >= 0 and aux < 65536 and aux % 1 == 0 and expires_at - at < SPAN / 4 then
      text = pack(SHORT, used / STEP, at % SPAN, aux)
    else
      text = pack(LONG, used, at, aux)
    end
  end
  local millis = (expires_at - now) / 1000
  millis = millis - millis % 32 + 32
  local lifetime = lifetimes[millis]
  if not lifetime then
    lifetime = string.format('%d', millis)
    lifetimes[millis] = lifetime
  end
  call('PSETEX', key, lifetime, text)
end

-- The reply's numbers: the time, a counter for each bucket, and one for each claim and prepayment.
local numbers = { now, 0, 0, 0 }

-- The buckets that are written at the end: lists, and those with a claim or a prepayment. Each is
-- brought up to date and `held` is what counts against its size; its counter in `numbers` stays
-- as it was until it `is_charged`, as an outdated one is with nothing.
local open = {}

local all_stored = call('MGET', unpack(keys))
for index = 1, #keys do
  local which, reset, is_wanted, settlements, amount, dated, capped
  which, reset, is_wanted, settlements, amount, dated, capped, cursor = unpack_at('<HBBHddB', batch, cursor)
  local meter, stored = meters[which], all_stored[index]
  local algorithm = meter.algorithm
  local time_to_idle = algorithm.time_to_idle
  local used, at, aux, list, changed = 0, 0, 0, nil, false
  if reset == 1 then
    changed, stored = stored and true, false
  end
  if algorithm.List then
    list = algorithm.List.open(meter, stored)
  elseif stored and #stored == 12 then
    used, at, aux = unpack_at(SHORT, stored)
    used, at = used * STEP, now + SPAN / 2 - (now + SPAN / 2 - at) % SPAN
  elseif stored and #stored == 24 then
    used, at, aux = unpack_at(LONG, stored)
  end

  -- Written by a clock that has been set back since, or under another rate.
  local is_outdated = at > 0 and algorithm.is_paced and aux ~= meter.extra
  if at > now + CLOCK_SLACK then
    at, is_outdated = now, true
  end

  -- Whether a key that is about to expire is still there must make no difference.
  if settlements > 0 and at > 0 and at + LINGER <= now and not is_outdated
    and at + time_to_idle(meter, used, at, aux) + LINGER <= now then
    used, at, aux = 0, 0, 0
  end
  for nth = 1, settlements do
    if nth > 1 then
      amount, dated, capped, cursor = unpack_at('<ddB', batch, cursor)
    end
    dated = dated < now and dated or now
    if not list then
      local to = at > dated and at or dated
      used, aux = algorithm.advance(meter, used, at, aux, to)
      at = to
    end
    if capped == 1 then
      local held = list and list.total or algorithm.used and algorithm.used(meter, used, at, aux) or used
      amount = min(amount, max(meter.size - held, 0))
    end
    if list then
      algorithm.settle(meter, list, floor(amount + 0.5), dated, instance)
    else
      used, aux = algorithm.settle(meter, used, at, aux, amount, dated)
      changed, is_outdated = true, false
      if at + LINGER <= now and at + time_to_idle(meter, used, at, aux) + LINGER <= now then
        used, at, aux, changed = 0, 0, 0, stored and true or reset == 1
      end
    end
  end

  if list then
    open[index] = { meter = meter, list = list, held = list.total, dearest = 1, is_changed = changed }
  elseif is_wanted == 1 or is_outdated then
    local to = at > now and at or now
    local used_now, aux_now = algorithm.advance(meter, used, at, aux, to)
    local held = algorithm.used and algorithm.used(meter, used_now, to, aux_now) or used_now
    open[index] = {
      meter = meter,
      held = held,
      used = used_now,
      at = to,
      aux = aux_now,
      is_changed = changed,
      is_charged = is_outdated,
    }
  elseif changed then
    write(keys[index], at + time_to_idle(meter, used, at, aux) + LINGER, used, at, aux)
  end
  local base = index * 3
  numbers[base - 1], numbers[base], numbers[base + 1] = used, at, aux
end

local function take(bucket, cost)
  local meter = bucket.meter
  local weigh = meter.algorithm.used
  if weigh then
    bucket.used = bucket.used + cost
    bucket.held = weigh(meter, bucket.used, bucket.at, bucket.aux)
  else
    bucket.held = bucket.held + cost
  end
  bucket.is_charged = true
end

-- The claims of the ask at hand that fit, as a bucket and a cost each.
local fitting, fitting_end, is_granted = {}, 0, true
local count = #keys * 3 + 1
for _ = 1, claim_count do
  local index, cost, shadow, is_last
  index, cost, shadow, is_last, cursor = unpack_at('<HdBB', batch, cursor)
  local bucket = open[index]
  local meter, held = bucket.meter, bucket.held
  count = count + 1
  numbers[count] = held
  if bucket.list and cost > bucket.dearest then
    bucket.dearest = cost
  end
  if cost > 0 and held + (meter.takes_any_cost and cost > 1 and 1 or cost) > meter.size then
    is_granted = is_granted and shadow == 1
  elseif cost > 0 and held >= 0 then
    fitting[fitting_end + 1], fitting[fitting_end + 2], fitting_end = bucket, cost, fitting_end + 2
  end
  if is_last == 1 then
    for n = 1, is_granted and fitting_end or 0, 2 do
      take(fitting[n], fitting[n + 1])
    end
    fitting_end, is_granted = 0, true
  end
end

for _ = 1, prepay_count do
  local index, most
  index, most, cursor = unpack_at('<Hd', batch, cursor)
  local bucket = open[index]
  local prepaid = max(min(floor(bucket.meter.size - bucket.held), most), 0)
  if prepaid > 0 then
    take(bucket, prepaid)
  end
  count = count + 1
  numbers[count] = prepaid
end

for index, bucket in next, open do
  local meter, list, base = bucket.meter, bucket.list, index * 3
  local algorithm = meter.algorithm
  local used, at, aux = numbers[base - 1], numbers[base], numbers[base + 1]
  if list then
    if bucket.is_charged then
      algorithm.take(list, bucket.held - list.total, instance)
    end
    local is_full = list.total + bucket.dearest > meter.size
    used, at, aux = list.total, now, is_full and algorithm.wait(meter, list, bucket.dearest) or 0
    if list.is_changed or bucket.is_changed then
      local text, idle_at = algorithm.List.close(meter, list)
      write(keys[index], idle_at or 0, used, at, aux, text)
    end
  elseif bucket.is_charged or bucket.is_changed then
    if bucket.is_charged then
      used, at, aux = algorithm.used and bucket.used or bucket.held, bucket.at, bucket.aux
    end
    write(keys[index], at + algorithm.time_to_idle(meter, used, at, aux) + LINGER, used, at, aux)
  end
  numbers[base - 1], numbers[base], numbers[base + 1] = used, at, aux
end

-- Lua's stack holds 8,000 values.
local reply = ''
for first = 1, count, 4000 do
  local last = first + 3999 < count and first + 3999 or count
  reply = reply .. pack('<' .. string.rep('d', last - first + 1), unpack(numbers, first, last))
end
return reply
