import { COMMIT_ID_MS, FORMAT_VERSION, PAGE_BYTES } from "../store/store.ts";

// A script that fails keeps its earlier writes, so each checks everything first. The `#!lua` line makes a full Redis
// refuse a writing script before it starts. Lists of events and notes travel as one string, a line each.

/** The view is kept among the documents under a name that none of them has, so the thread's own hash stays compact. */
export const VIEW = "";

export const NOW = `
local function now()
  local time = redis.call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end`;

// A thread of format 1 has its hash where a later one has its marker.
export const HOME = `
local function home(thread, marker)
  if redis.call('EXISTS', thread) == 1 then return thread end
  return type(redis.pcall('HGET', marker, 'revision')) == 'string' and marker or thread
end`;

/** A thread that left for Postgres is remembered for this long, and a restore that takes longer starts again. */
export const LEFT_MS = 120_000;

// If a thread came back and left again after it was seen missing, what was read from Postgres is out of date.
export const LEFT_SINCE = `
local function leftSince(marker, missingAt)
  return math.max(tonumber(redis.call('GET', marker)) or 0, now() - ${LEFT_MS}) >= tonumber(missingAt)
end`;

// A tombstone has the field `expires` and no time to live, since a `volatile` policy would evict it early and piece by piece.
// One that format 1 or 2 wrote has a time to live instead.
export const EXPIRY = `
local function expiry(key)
  local ttl = redis.call('PTTL', key)
  return tonumber(redis.call('HGET', key, 'expires')) or (ttl >= 0 and now() + ttl)
end`;

// In a thread's history, a document that an append writes is scored between two revisions, by how many notes the run had so far.
// A copy knows how many notes it has, and asks only for later scores. So a long run is not copied from its start for each tool.
// The thread's field `notes` has that count. While the field is missing, a document gets the revision's top score.
export const BETWEEN = `
local function between(revision, notes)
  return revision + math.min(notes + 1, 2 ^ 20 - 1) / 2 ^ 20
end`;

// Lua turns numbers into text slowly, so a log's head and times stay text wherever they can.
const WRITING = `${NOW}
local time = now()
local timeText = string.format('%d', time)
local function add(log, lines, seq, previous)
  if lines == '' then return seq, previous end
  local at = tonumber(previous) > time and previous or timeText
  local first
  for event in string.gmatch(lines, '[^\\n]+') do
    seq = string.format('%d', seq + 1)
    first = first or seq
    redis.call('XADD', log, seq .. '-' .. at, 'e', event)
  end
  redis.call('SPUBLISH', log, first .. ' ' .. at .. ' ' .. previous .. '\\n' .. lines)
  return seq, at
end
local function append(key, log, token, number, lines)
  local thread = redis.call('HMGET', key, 'lease', 'number', 'user', 'user_at')
  if thread[1] ~= token then return 'refused' end
  local ahead = number - thread[2]
  if ahead < 1 then return 'repeated' elseif ahead > 1 then return 'refused' end
  local seq, at = add(log, lines, thread[3], thread[4])
  redis.call('HSET', key, 'number', number, 'user', seq, 'user_at', at)
  return seq, at
end
local function put(documents, from, score)
  for i = from, #ARGV, 2 do
    if score then redis.call('ZADD', KEYS[7], score, 'd' .. ARGV[i]) end
    if ARGV[i + 1] == '' then redis.call('HDEL', documents, ARGV[i])
    else redis.call('HSET', documents, ARGV[i], ARGV[i + 1]) end
  end
end`;

/**
 * KEYS thread, user log, debug log, documents, notes, marker, history, commit id, then any indexes.
 * ARGV revision, record, events, lease action, token, lease ms, clear notes, erase ms, the `Absent` thread's three numbers
 * or nothing, the SHA-1 of the record that was read, last append, then for each index LT or GT, time and member, then name
 * and body pairs.
 * Returns seq and time, 'repeated', 'conflict' or 'refused'.
 */
const COMMIT = `${WRITING}${HOME}${LEFT_SINCE}
local key, id = home(KEYS[1], KEYS[6]), KEYS[8]:match('[^:]*$')
local thread = redis.call('HMGET', key, 'revision', 'until', 'user', 'user_at', 'record', 'number', 'commit')
-- The key of a commit expires, and so may be evicted. The thread therefore names its last commit too.
if thread[7] == id or redis.call('EXISTS', KEYS[8]) == 1 then return 'repeated' end
local isNew = not thread[1]
if isNew and ARGV[9] ~= '' then
  local missingAt, seq, at = ARGV[9]:match('(%d+) (%d+) (%d+)')
  if leftSince(KEYS[6], missingAt) then return 'conflict' end
  thread[3], thread[4] = seq, at
else
  if (thread[1] or '0') ~= ARGV[1] then return 'conflict' end
  if ARGV[10] ~= '' and redis.sha1hex(thread[5] or '') ~= ARGV[10] then return 'conflict' end
  -- A marker that expires is that of a thread which has just left for Postgres, so its id is not free.
  if isNew and redis.call('PTTL', KEYS[6]) > 0 then return 'conflict' end
end
local lease, erase = ARGV[4], ARGV[8]
if lease == 'expired' and (tonumber(thread[2]) or 0) > time then return 'conflict' end
if tonumber(ARGV[11]) > (tonumber(thread[6]) or 0) then return 'refused' end

local rest = 12
for i = 9, #KEYS do
  redis.call('ZADD', KEYS[i], unpack(ARGV, rest, rest + 2))
  rest = rest + 3
end
redis.call('SET', KEYS[8], 1, 'PX', ${COMMIT_ID_MS})
local noted = redis.call('EXISTS', KEYS[7]) == 1 and ARGV[1] + 1
if noted then redis.call('ZADD', KEYS[7], noted, 'c' .. id) end
if key == KEYS[6] then
  local fields = { 'debug', 'debug_at', 'view' }
  for i, value in ipairs(redis.call('HMGET', key, unpack(fields))) do
    if value then redis.call('HSET', KEYS[1], fields[i], value) end
  end
  key = KEYS[1]
  redis.call('SET', KEYS[6], ${FORMAT_VERSION})
elseif isNew then redis.call('SET', KEYS[6], ${FORMAT_VERSION}) end
if erase ~= '' then redis.call('UNLINK', unpack(KEYS, 1, 5)) end
if ARGV[7] ~= '' then
  redis.call('UNLINK', KEYS[5])
  if noted then redis.call('HSET', key, 'notes', 0) end
end
if lease == 'drop' then redis.call('HDEL', key, 'lease', 'until', 'number')
elseif lease ~= '' then redis.call('HSET', key, 'lease', ARGV[5], 'until', time + ARGV[6], 'number', 0) end
put(KEYS[4], rest, noted)
local seq, at = add(KEYS[2], ARGV[3], thread[3] or '0', thread[4] or '0')
redis.call('HSET', key, 'revision', ARGV[1] + 1, 'record', ARGV[2], 'user', seq, 'user_at', at, 'commit', id)
if erase ~= '' then redis.call('HSET', key, 'expires', string.format('%d', time + erase)) end
return { seq, at }`;

/**
 * KEYS thread, user log, debug log, documents, notes, marker, history. ARGV token, number, events, debug events,
 * notes, then name and body pairs. Returns seq and time, 'repeated' or 'refused'.
 */
const APPEND = `${WRITING}${BETWEEN}
local seq, at = append(KEYS[1], KEYS[2], ARGV[1], ARGV[2], ARGV[3])
if not at then return seq end
local noted = redis.call('EXISTS', KEYS[7]) == 1 and redis.call('HMGET', KEYS[1], 'revision', 'notes')
put(KEYS[4], 6, noted and between(noted[1], noted[2] or math.huge))
local notes
for note in string.gmatch(ARGV[5], '[^\\n]+') do notes = redis.call('RPUSH', KEYS[5], note) end
if noted and notes then redis.call('HSET', KEYS[1], 'notes', notes) end
if ARGV[4] ~= '' then
  local head = redis.call('HMGET', KEYS[1], 'debug', 'debug_at')
  local last, lastAt = add(KEYS[3], ARGV[4], head[1] or '0', head[2] or '0')
  redis.call('HSET', KEYS[1], 'debug', last, 'debug_at', lastAt)
end
return { seq, at }`;

export const SCRIPTS = {
  /** KEYS thread, marker. Returns revision, record, end of the lease and now. Not read-only, so that a replica refuses it. */
  read: `#!lua flags=allow-oom${NOW}${HOME}
local key = home(KEYS[1], KEYS[2])
local thread = redis.call('HMGET', key, 'revision', 'record', 'until')
return { tonumber(thread[1]) or 0, thread[2] or '', tonumber(thread[3]) or 0, now() }`,

  commit: `#!lua${COMMIT}`,

  /** A commit that stops a run or erases the thread, which is how room is made in a full Redis. */
  commitEvenIfFull: `#!lua flags=allow-oom${COMMIT}`,

  append: `#!lua${APPEND}`,

  appendEvenIfFull: `#!lua flags=allow-oom${APPEND}`,

  /**
   * For each of any number of threads: KEYS thread, user log. ARGV token, number, events.
   * Returns two words for each: seq and time, or 'repeated', 'refused' or 'failed' and a dash.
   */
  appendEvents: `#!lua${WRITING}
local words = {}
for i = 1, #KEYS / 2 do
  local ok, seq, at = pcall(append, KEYS[2 * i - 1], KEYS[2 * i], ARGV[3 * i - 2], ARGV[3 * i - 1], ARGV[3 * i])
  words[2 * i - 1], words[2 * i] = ok and seq or 'failed', at or '-'
end
return table.concat(words, ' ')`,

  /** KEYS thread. ARGV token, ms. Returns 1 if the token holds the lease. */
  renew: `#!lua flags=allow-oom${NOW}
if redis.call('HGET', KEYS[1], 'lease') ~= ARGV[1] then return 0 end
redis.call('HSET', KEYS[1], 'until', now() + ARGV[2])
return 1`,

  /** KEYS thread, log, marker. ARGV log name, seq, limit. Returns the head, and lines that alternate entry id and event. */
  range: `#!lua flags=no-writes${HOME}
local lines, bytes = {}, 0
for i, entry in ipairs(ARGV[3] == '0' and {} or redis.call('XRANGE', KEYS[2], ARGV[2], '+', 'COUNT', ARGV[3])) do
  local event = entry[2][2]
  lines[2 * i - 1], lines[2 * i] = entry[1], event
  if i > 1 then bytes = bytes + #event end
  if bytes > ${PAGE_BYTES} then break end
end
return { tonumber(redis.call('HGET', home(KEYS[1], KEYS[3]), ARGV[1])) or 0, table.concat(lines, '\\n') }`,

  /** KEYS thread, user log, debug log, documents, notes, marker. ARGV seq, view, events to keep, ms to keep. */
  putView: `#!lua flags=allow-oom${NOW}${HOME}${EXPIRY}
local key = home(KEYS[1], KEYS[6])
local thread = redis.call('HMGET', key, 'view', 'user', 'debug')
local seq, cutoff = tonumber(ARGV[1]), now() - ARGV[4]
if seq < (tonumber(thread[1]) or 0) or seq > (tonumber(thread[2]) or 0) then return 0 end
if expiry(key) then return 0 end
redis.call('HSET', key, 'view', seq)
redis.call('HSET', KEYS[4], '', ARGV[2])

local function aged(log, from)
  local id = redis.call('XRANGE', log, string.format('%d', from), '+', 'COUNT', 1)[1][1]
  return tonumber(string.match(id, '-(%d+)')) <= cutoff
end
local function trim(log, head, keep)
  local low, high = math.min(math.max(1, head - ARGV[3] + 1), keep), keep
  if aged(log, low) then
    while low < high do
      local middle = math.floor((low + high) / 2)
      if aged(log, middle) then low = middle + 1 else high = middle end
    end
  end
  redis.call('XTRIM', log, 'MINID', string.format('%d', low))
end
trim(KEYS[2], tonumber(thread[2]), seq)
if thread[3] then trim(KEYS[3], tonumber(thread[3]), tonumber(thread[3])) end
return 1`,

  /** KEYS all of a thread's. Removes a tombstone whose time has come. Returns when it will come otherwise, or 0. */
  forget: `#!lua flags=allow-oom${NOW}
local expires = tonumber(redis.call('HGET', KEYS[1], 'expires'))
if not expires or expires > now() then return expires or 0 end
redis.call('UNLINK', unpack(KEYS))
return 0`,

  /** KEYS due index. ARGV limit, hold ms. Returns names. */
  takeDue: `#!lua flags=allow-oom${NOW}
local time = now()
local names = redis.call('ZRANGE', KEYS[1], '-inf', time, 'BYSCORE', 'LIMIT', 0, ARGV[1])
for _, name in ipairs(names) do redis.call('ZADD', KEYS[1], time + ARGV[2], name) end
return names`,

  /** KEYS due index. ARGV time, name. A full Redis refuses the plain command. */
  moveHint: `#!lua flags=allow-oom
return redis.call('ZADD', KEYS[1], 'XX', ARGV[1], ARGV[2])`,

  /** KEYS due index or directory. ARGV LT or GT, time, member. Written before a commit that a full Redis takes. */
  indexEvenIfFull: `#!lua flags=allow-oom
return redis.call('ZADD', KEYS[1], unpack(ARGV))`,

  /** KEYS any. Does nothing, but Redis refuses it when it is full, or when the keys are on different shards. */
  probe: `#!lua
return 1`,

  /** KEYS format. Writes this release's format, unless Redis holds a later one. Returns the one that it then holds. */
  format: `#!lua flags=allow-oom
local held = redis.call('GET', KEYS[1]) or 0
if (tonumber(held) or math.huge) < ${FORMAT_VERSION} then redis.call('SET', KEYS[1], ${FORMAT_VERSION}) end
return redis.call('GET', KEYS[1])`,

  /** KEYS due index. ARGV a time, or nothing for now. Returns how many are due by then. */
  countDue: `#!lua flags=no-writes${NOW}
return redis.call('ZCOUNT', KEYS[1], '-inf', ARGV[1] or now())`,

  /** KEYS directory. ARGV time, thread. Returns the directory's size. */
  list: `#!lua
redis.call('ZADD', KEYS[1], 'GT', ARGV[1], ARGV[2])
return redis.call('ZCOUNT', KEYS[1], '-inf', '+inf')`,

  /** KEYS directory. ARGV latest time, limit. Returns threads and times: all of that very time, and `limit` more. */
  listings: `#!lua flags=no-writes
local count = redis.call('ZCOUNT', KEYS[1], ARGV[1], ARGV[1]) + ARGV[2]
return redis.call('ZRANGE', KEYS[1], ARGV[1], '-inf', 'BYSCORE', 'REV', 'LIMIT', 0, count, 'WITHSCORES')`,

  /** KEYS directory. ARGV thread, time. */
  unlist: `#!lua flags=allow-oom
local at = tonumber(redis.call('ZSCORE', KEYS[1], ARGV[1]))
if at and at < tonumber(ARGV[2]) then redis.call('ZREM', KEYS[1], ARGV[1]) end
return 1`,
};

export type ScriptName = keyof typeof SCRIPTS;
