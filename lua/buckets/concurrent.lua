-- Each instance leases as many slots as it has requests in flight.

local function give_up(holders, instance)
  for place = List.last(holders) or 0, 1, -List.SIZE do
    local _, slots, owner = List.item(holders, place)
    if owner == instance then
      List.change(holders, place, 0)
      return slots
    end
  end
  return 0
end

return {
  List = List,

  take = function(holders, slots, instance)
    List.push(holders, now, give_up(holders, instance) + slots, instance)
  end,

  settle = function(_, holders, slots, _, instance)
    give_up(holders, instance)
    List.push(holders, now, slots, instance)
  end,

  wait = function()
    return SECOND
  end,
}
