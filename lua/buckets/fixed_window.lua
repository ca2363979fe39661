-- Use is counted in windows aligned to UTC. `meter.extra` is their length in months, if any.

local DAY = 86400 * SECOND

-- When a month, counted from January 1970, begins. Years run from March, so leap days come last.
local function month_start(month)
  local year, since_march = 1970 + floor((month - 2) / 12), (month - 2) % 12
  local leap_days = floor(year / 4) - floor(year / 100) + floor(year / 400)
  return (year * 365 + leap_days + floor((153 * since_march + 2) / 5) - 719468) * DAY
end

local function window(meter, moment)
  local months = meter.extra
  if months == 0 then
    local start = moment - moment % meter.period
    return start, start + meter.period
  end
  local month = floor(moment / (30.436875 * DAY)) + 1
  while month_start(month) > moment do
    month = month - 1
  end
  month = month - month % months
  return month_start(month), month_start(month + months)
end

return {
  advance = function(meter, used, at, aux, to)
    return at < window(meter, to) and 0 or used, aux
  end,

  settle = function(meter, used, at, aux, amount, dated)
    return dated >= window(meter, at) and round_down(used + amount) or used, aux
  end,

  time_to_idle = function(meter, used, at)
    local _, finish = window(meter, at)
    return used > 0 and finish - at or 0
  end,
}
