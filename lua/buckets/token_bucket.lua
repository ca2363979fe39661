-- Use drains at a steady rate. `aux` is the rate it last drained at, as a 16-bit float.

local LONGEST = 100 * 365 * 86400 * SECOND
return {
  is_paced = true,

  advance = function(meter, used, at, aux, to)
    local rate = meter.rate
    if aux ~= meter.extra then
      rate = math.ldexp(1024 + aux % 1024, floor(aux / 1024) - 62)
    end
    return round_down(used - (to - at) * rate), meter.extra
  end,

  settle = function(_, used, _, aux, amount)
    return round_down(used + amount), aux
  end,

  time_to_idle = function(meter, used)
    if used <= 0 then
      return 0
    end
    local span = used * meter.interval
    span = (span < LONGEST and span or LONGEST) * (1 - 1e-15)
    return span - span % 1 + 1
  end,
}
