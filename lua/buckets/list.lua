-- State that is a list: a total, and 16-byte items of time, amount and owner, oldest first.
-- Items are named by their first byte's place in `list.items`.

local ITEM, SIZE = '<I7I5I4', 16
local List = { SIZE = SIZE }

function List.item(list, place)
  return unpack_at(ITEM, list.items, place)
end

function List.last(list)
  return #list.items > 0 and #list.items - SIZE + 1 or nil
end

-- Sets the amount of an item; zero removes it.
function List.change(list, place, amount)
  local at, old, owner = List.item(list, place)
  local item = amount > 0 and pack(ITEM, at, amount, owner) or ''
  list.items = list.items:sub(1, place - 1) .. item .. list.items:sub(place + SIZE)
  list.total, list.is_changed = list.total - old + amount, true
end

function List.push(list, at, amount, owner)
  if amount <= 0 then
    return
  end
  local last = List.last(list)
  if last then
    local last_at, last_amount, last_owner = List.item(list, last)
    if last_at >= at and last_owner == owner then
      return List.change(list, last, last_amount + amount)
    end
    at = max(at, last_at)
  end
  list.items = list.items .. pack(ITEM, at, amount, owner)
  list.total, list.is_changed = list.total + amount, true
end

-- Reads a stored list, less what is older than the meter's period.
function List.open(meter, stored)
  local list = { total = 0, items = '' }
  if not stored or #stored % SIZE ~= 8 then
    return list
  end
  list.total, list.items = unpack_at('<d', stored), stored:sub(9)
  if List.last(list) and List.item(list, List.last(list)) > now + CLOCK_SLACK then
    local items = {}
    for place = 1, #list.items, SIZE do
      local at, amount, owner = List.item(list, place)
      items[#items + 1] = pack(ITEM, min(at, now), amount, owner)
    end
    list.items, list.is_changed = table.concat(items), true
  end
  local first = 1
  while first < #list.items do
    local at, amount = List.item(list, first)
    if at + meter.period > now then
      break
    end
    first, list.total, list.is_changed = first + SIZE, list.total - amount, true
  end
  list.items = list.items:sub(first)
  return list
end

-- The text to store and the time at which it is idle, or nothing if it is empty.
function List.close(meter, list)
  local last = List.last(list)
  if last then
    return pack('<d', list.total) .. list.items, List.item(list, last) + meter.period
  end
end
