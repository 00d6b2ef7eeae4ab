import { PAGE_BYTES } from "../store/store.ts";

// An item is a hash. Its field `position` is its member of both sorted sets: the namespace, a line break, `created` in
// 16 digits, and the key. All members of the order have the score 0, so they sort by their bytes, and a line break
// sorts before any character of a namespace. An item that is kept for ever has empty `ttl` and `expires`.

export const MEMORY_SCRIPTS = {
  /** KEYS item, order, expiry. ARGV position, updated, ttl, expires, value, vectors, 'absent' or nothing. */
  putItem: `#!lua
local position = ARGV[1]
local old = redis.call('HMGET', KEYS[1], 'position', 'expires')
if old[1] then
  if old[2] == '' or tonumber(old[2]) > tonumber(ARGV[2]) then
    if ARGV[7] ~= '' then return 0 end
    position = old[1]
  end
  redis.call('ZREM', KEYS[2], old[1])
  redis.call('ZREM', KEYS[3], old[1])
end
redis.call('HSET', KEYS[1], 'position', position, 'updated', ARGV[2], 'ttl', ARGV[3], 'expires', ARGV[4],
  'value', ARGV[5], 'vectors', ARGV[6])
redis.call('ZADD', KEYS[2], 0, position)
if ARGV[4] ~= '' then redis.call('ZADD', KEYS[3], ARGV[4], position) end
return 1`,

  /** KEYS item, order, expiry. */
  removeItem: `#!lua flags=allow-oom
local position = redis.call('HGET', KEYS[1], 'position')
if not position then return 0 end
redis.call('ZREM', KEYS[2], position)
redis.call('ZREM', KEYS[3], position)
return redis.call('UNLINK', KEYS[1])`,

  /** KEYS order, expiry, then items. ARGV now, then each item's position. Returns how many were still due. */
  sweepItems: `#!lua flags=allow-oom
local count = 0
for i = 3, #KEYS do
  local position = ARGV[i - 1]
  local expires = tonumber(redis.call('ZSCORE', KEYS[2], position))
  if expires and expires <= tonumber(ARGV[1]) then
    redis.call('ZREM', KEYS[1], position)
    redis.call('ZREM', KEYS[2], position)
    redis.call('UNLINK', KEYS[i])
    count = count + 1
  end
end
return count`,

  /** KEYS expiry, then items. ARGV now. Reading renews, and must go on working when Redis is full. */
  renewItems: `#!lua flags=allow-oom
for i = 2, #KEYS do
  local item = redis.call('HMGET', KEYS[i], 'position', 'ttl', 'expires')
  if (tonumber(item[3]) or 0) > tonumber(ARGV[1]) then
    local expires = string.format('%d', ARGV[1] + item[2])
    redis.call('HSET', KEYS[i], 'expires', expires)
    redis.call('ZADD', KEYS[1], expires, item[1])
  end
end
return 1`,

  /** KEYS items. Returns the fields of each, or none for one that is gone, until a page is full. */
  readItems: `#!lua flags=no-writes
local items, bytes = {}, 0
for i = 1, #KEYS do
  local item = redis.call('HMGET', KEYS[i], 'position', 'updated', 'ttl', 'expires', 'value', 'vectors')
  items[i] = item[1] and item or {}
  if item[1] then bytes = bytes + #item[5] + #item[6] end
  if bytes > ${PAGE_BYTES} then break end
end
return items`,

  /** KEYS items. Returns the bytes of their values and vectors. */
  measureItems: `#!lua flags=no-writes
local bytes = 0
for i = 1, #KEYS do
  local item = redis.call('HMGET', KEYS[i], 'value', 'vectors')
  if item[1] then bytes = bytes + #item[1] + #item[2] end
end
return bytes`,

  /** KEYS order. ARGV first and last of a range of members, limit. Returns namespaces, jumping over their items. */
  namespaces: `#!lua flags=no-writes
local found, from = {}, ARGV[1]
for i = 1, tonumber(ARGV[3]) do
  local position = redis.call('ZRANGE', KEYS[1], from, ARGV[2], 'BYLEX', 'LIMIT', 0, 1)[1]
  if not position then break end
  found[i] = string.match(position, '^[^\\n]*')
  from = '[' .. found[i] .. ' '
end
return found`,
};
