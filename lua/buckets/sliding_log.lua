-- Every admission is remembered for one period.

return {
  List = List,

  take = function(log, cost)
    List.push(log, now, cost, 0)
  end,

  settle = function(meter, log, amount, dated)
    if dated + meter.period <= now then
      return
    elseif amount >= 0 then
      return List.push(log, dated, amount, 0)
    end
    -- Refunds are of recent admissions, so the search runs from the end.
    local place = #log.items + 1
    while place > 1 and List.item(log, place - List.SIZE) >= dated do
      place = place - List.SIZE
    end
    if place < #log.items then
      local _, charged = List.item(log, place)
      List.change(log, place, max(charged + amount, 0))
    end
  end,

  wait = function(meter, log, cost)
    local used = log.total
    for place = 1, #log.items, List.SIZE do
      local at, amount = List.item(log, place)
      used = used - amount
      if used + cost <= meter.size then
        return at + meter.period - now
      end
    end
    return meter.period
  end,
}
