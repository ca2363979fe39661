-- This window's count, plus the part of the last one (`aux`) that a sliding window still covers.

local function windows_between(meter, from, to)
  return floor(to / meter.period) - floor(from / meter.period)
end

return {
  advance = function(meter, used, at, aux, to)
    local windows = windows_between(meter, at, to)
    if windows > 0 then
      return 0, windows == 1 and used or 0
    end
    return used, aux
  end,

  settle = function(meter, used, at, aux, amount, dated)
    local windows = windows_between(meter, dated, at)
    if windows == 0 then
      return round_down(used + amount), aux
    end
    return used, windows == 1 and round_down(aux + amount) or aux
  end,

  used = function(meter, used, at, aux)
    return used + round_down(aux * ((meter.period - at % meter.period) / meter.period))
  end,

  time_to_idle = function(meter, used, at, aux)
    local rest = meter.period - at % meter.period
    return used > 0 and rest + meter.period or aux > 0 and rest or 0
  end,
}
