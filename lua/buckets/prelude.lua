-- Carries out one batch: resets and settlements, then asks, then prepayments.
--
-- The files of this folder are joined into one script. Each algorithm is the twin of the Rust file
-- of the same name, and does the same floating-point steps in the same order. `lib.rs` makes each a
-- branch of `algorithm_of`, so that a call pays only for those it uses.
--
-- A counter is three numbers: `used`, the time `at` which that held, and the algorithm's `aux`.
-- Times are microseconds on this server's clock.

local floor, min, max = math.floor, math.min, math.max
local call, pack, unpack_at = redis.call, struct.pack, struct.unpack

local SECOND = 1e6
local CLOCK_SLACK = SECOND
local STEP = 2 ^ -20

local time = redis.call('TIME')
local now = time[1] * SECOND + time[2]

local function round_down(used)
  return used > 0 and used - used % STEP or 0
end
