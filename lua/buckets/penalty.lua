-- A token bucket that applies only after too many refusals. In force, `aux` is when it ends;
-- before that, `-aux` is the end of the minute being counted and `used` is its refusals.

local COUNTING_SPAN = 60 * SECOND
return {
  advance = function(meter, used, at, aux, to)
    local finish = min(math.abs(aux), to + (aux > 0 and meter.period or COUNTING_SPAN))
    if to >= finish then
      return 0, 0
    elseif aux > 0 then
      return round_down(used - (to - at) * meter.rate), finish
    end
    return used, -finish
  end,

  settle = function(meter, used, at, aux, amount)
    if aux > 0 then
      return round_down(used + min(amount, 0)), aux
    elseif amount <= 0 then
      return used, aux
    elseif used + amount >= meter.extra then
      return 0, at + meter.period
    end
    return used + amount, aux == 0 and -(at + COUNTING_SPAN) or aux
  end,

  used = function(_, used, _, aux)
    return aux > 0 and used or -math.huge
  end,

  time_to_idle = function(_, _, at, aux)
    return max(math.abs(aux) - at, 0)
  end,
}
