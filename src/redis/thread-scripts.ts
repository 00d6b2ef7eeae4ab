import { FORMAT_VERSION } from "../store/store.ts";
import { PIECE_BYTES } from "../store/whole.ts";
import { BETWEEN, EXPIRY, HOME, LEFT_MS, LEFT_SINCE, NOW } from "./scripts.ts";

// Scripts that move whole threads. Their KEYS are thread, user log, debug log, documents, notes, marker, history.
//
// Once a thread has been compared with Postgres it has a history: a sorted set by revision, in which a commit is
// `c<id>` and a document that it, or an append, changed is `d<name>`. A revision that was reached without
// such entries, because it came from Postgres or was there before the history, is `m<id>`.

/** How many revisions of history to keep, in case Postgres fails over to a replica that lacks the last copies. */
const REVISIONS_KEPT = 32;

const READING = `${NOW}${HOME}${EXPIRY}
local key = home(KEYS[1], KEYS[6])
local thread = redis.call('HMGET', key, 'revision', 'record', 'view', 'user_at', 'lease', 'number')
if not thread[1] then return false end
local revision, viewSeq, expires = tonumber(thread[1]), tonumber(thread[3]) or 0, expiry(key)
local function lines(log, after)
  local found = {}
  for i, entry in ipairs(redis.call('XRANGE', log, string.format('%d', after + 1), '+')) do
    found[2 * i - 1], found[2 * i] = entry[1], entry[2][2]
  end
  return table.concat(found, '\\n')
end
local unchanging = {}
local function mayWait(name)
  for _, start in ipairs(unchanging) do
    if name:sub(1, #start) == start then return true end
  end
end
local function contents(names, user, debug, notes)
  local bodies, room = {}, ${PIECE_BYTES}
  for i, name in ipairs(names) do
    local size = room <= 0 and mayWait(name) and redis.call('HSTRLEN', KEYS[4], name) or 0
    bodies[i] = size > 0 and size or redis.call('HGET', KEYS[4], name)
    room = room - (size == 0 and bodies[i] and #bodies[i] or 0)
  end
  return { expires, viewSeq, lines(KEYS[2], user), lines(KEYS[3], debug), names, bodies,
    redis.call('LRANGE', KEYS[5], notes, -1) }
end
local function whole() return contents(redis.call('HKEYS', KEYS[4]), 0, 0, 0) end
local function lastCommit()
  for _, member in ipairs(redis.call('ZRANGE', KEYS[7], revision, revision, 'BYSCORE')) do
    if member:sub(1, 1) ~= 'd' then return member:sub(2) end
  end
end`;

/**
 * KEYS also those documents that were staged, if any were. ARGV the time at which the thread was seen missing or nothing
 * to replace any thread, revision, record, expiry, view's seq, notes, commit id, user log, debug log, how many documents
 * were staged, then name and body pairs. Returns 1 if it wrote.
 */
const WRITE = `${NOW}${HOME}${LEFT_SINCE}
local staged = KEYS[8]
if ARGV[1] ~= '' then
  local stale = redis.call('EXISTS', home(KEYS[1], KEYS[6])) == 1 or leftSince(KEYS[6], ARGV[1])
  -- A failover may have lost some of what was staged.
  if stale or (staged and redis.call('HLEN', staged) ~= tonumber(ARGV[10])) then
    if staged then redis.call('UNLINK', staged) end
    return 0
  end
end
redis.call('UNLINK', unpack(KEYS, 1, 7))
if staged then
  redis.call('RENAME', staged, KEYS[4])
  redis.call('PERSIST', KEYS[4])
end
redis.call('SET', KEYS[6], ${FORMAT_VERSION})
redis.call('HSET', KEYS[1], 'revision', ARGV[2], 'record', ARGV[3], 'user', 0, 'user_at', 0)
if ARGV[5] ~= '' then redis.call('HSET', KEYS[1], 'view', ARGV[5]) end
for note in string.gmatch(ARGV[6], '[^\\n]+') do redis.call('RPUSH', KEYS[5], note) end
if ARGV[7] ~= '' then redis.call('ZADD', KEYS[7], ARGV[2], 'm' .. ARGV[7]) end
for i, log in ipairs({ 'user', 'debug' }) do
  local last
  for id, event in string.gmatch(ARGV[7 + i], '([^\\n]+)\\n([^\\n]+)') do
    last = redis.call('XADD', KEYS[1 + i], id, 'e', event)
  end
  if last then redis.call('HSET', KEYS[1], log, last:match('^%d+'), log .. '_at', last:match('%d+$')) end
end
for i = 11, #ARGV, 2 do redis.call('HSET', KEYS[4], ARGV[i], ARGV[i + 1]) end
if ARGV[4] ~= '' then redis.call('HSET', KEYS[1], 'expires', ARGV[4]) end
return 1`;

/** KEYS where documents wait for the rest of their thread. ARGV name and body pairs. */
const STAGE = `
for i = 1, #ARGV, 2 do redis.call('HSET', KEYS[1], ARGV[i], ARGV[i + 1]) end
return redis.call('PEXPIRE', KEYS[1], ${LEFT_MS})`;

export const THREAD_SCRIPTS = {
  /** Returns revision, record and contents: expiry, view's seq, user log, debug log, names, bodies, notes. */
  readThread: `#!lua flags=no-writes${READING}
return { revision, thread[2], whole() }`,

  /** Returns revision, and seq and time of the user log's end. */
  lastWrite: `#!lua flags=no-writes${READING}
if expires and expires <= now() then return false end
return { revision, tonumber(redis.call('HGET', key, 'user')) or 0, tonumber(thread[4]) or 0 }`,

  writeThread: `#!lua${WRITE}`,

  /** Brings a thread back so that it can be deleted or stopped, which must work when Redis is full. */
  writeThreadEvenIfFull: `#!lua flags=allow-oom${WRITE}`,

  stage: `#!lua${STAGE}`,

  stageEvenIfFull: `#!lua flags=allow-oom${STAGE}`,

  /**
   * ARGV an id for the last commit if it has none; nothing, or to have changes returned a JSON list of how unchanging
   * documents' names begin; then the mark if there is one: commit, revision, 'foreign' or 'deleted', view's seq, seq and
   * time of each log, and the number of notes.
   * Returns revision, record, last commit, 1 if the thread wins over the copy, the lease and its last append, contents,
   * each log's first seq if the contents are only what is new, and 1 if only appends are new. Past one piece, an unchanging
   * document has its size in place of its body.
   */
  compare: `#!lua flags=allow-oom${READING}${BETWEEN}
if expires and expires <= now() then
  redis.call('UNLINK', unpack(KEYS))
  return false
end
local commit = lastCommit()
if not commit then
  commit = ARGV[1]
  redis.call('ZADD', KEYS[7], revision, 'm' .. commit)
  local ttl = redis.call('PTTL', key)
  if ttl >= 0 then redis.call('PEXPIRE', KEYS[7], ttl) end
end
local continues = ARGV[3] and (redis.call('ZSCORE', KEYS[7], 'c' .. ARGV[3]) or redis.call('ZSCORE', KEYS[7], 'm' .. ARGV[3]))
-- Redis may have gone back to a moment after the copy's commit and before its last note, which can be a tool's start.
if commit == ARGV[3] and ARGV[11] ~= '0' and #redis.call('LRANGE', KEYS[5], ARGV[11] - 1, ARGV[11] - 1) == 0 then
  continues = false
end
local wins = continues or not ARGV[3] or (expires and ARGV[5] ~= 'deleted')
  or (ARGV[5] == 'foreign' and tonumber(thread[4]) > tonumber(ARGV[8]))
local reply = { revision, thread[2], commit, wins and 1 or 0, thread[5] or '', tonumber(thread[6]) or 0 }
if not wins or ARGV[2] == '' then return reply end
unchanging = cjson.decode(ARGV[2])

local function reaches(log, seq, at)
  return seq == '0' or #redis.call('XRANGE', log, seq .. '-' .. at, seq .. '-' .. at) == 1
end
local function oldest(log)
  local entry = redis.call('XRANGE', log, '-', '+', 'COUNT', 1)[1]
  return entry and tonumber(entry[1]:match('^%d+')) or 0
end
if continues then
  local since, names, commits = tonumber(ARGV[4]), {}, 0
  for _, member in ipairs(redis.call('ZRANGE', KEYS[7], '-inf', since - ${REVISIONS_KEPT}, 'BYSCORE')) do
    redis.call('ZREM', KEYS[7], member)
  end
  for _, member in ipairs(redis.call('ZRANGE', KEYS[7], between(since, ARGV[11]), '+inf', 'BYSCORE')) do
    local kind = member:sub(1, 1)
    if kind == 'd' then names[#names + 1] = member:sub(2) elseif kind == 'c' then commits = commits + 1 end
  end
  local erased = expires and commits > 0
  if commits == revision - since and not erased and reaches(KEYS[2], ARGV[7], ARGV[8]) and reaches(KEYS[3], ARGV[9], ARGV[10]) then
    if viewSeq > tonumber(ARGV[6]) then names[#names + 1] = ''
    elseif commit == ARGV[3] and ARGV[5] ~= 'foreign' then reply[9] = 1 end
    reply[7] = contents(names, ARGV[7], ARGV[9], reply[9] and ARGV[11] or 0)
    reply[8] = { oldest(KEYS[2]), oldest(KEYS[3]) }
  end
end
reply[7] = reply[7] or whole()
return reply`,

  /** ARGV commit. Removes the thread if that is still its last, and leaves the time in its marker. Returns 1 if so. */
  dropThread: `#!lua flags=allow-oom${READING}
if lastCommit() ~= ARGV[1] then return 0 end
redis.call('UNLINK', unpack(KEYS))
redis.call('SET', KEYS[6], string.format('%d', now()), 'PX', math.max(1, math.min((expires or math.huge) - now(), ${LEFT_MS})))
return 1`,

  /** KEYS any string. ARGV a value, if it has none. Returns the value that it then has. */
  claim: `#!lua flags=allow-oom
redis.call('SET', KEYS[1], ARGV[1], 'NX')
return redis.call('GET', KEYS[1])`,

  /** KEYS due index. Returns for how long its first hint has been due, or at most 0 if none is. */
  overdue: `#!lua flags=no-writes${NOW}
return now() - (redis.call('ZRANGE', KEYS[1], 0, 0, 'WITHSCORES')[2] or now())`,

  /** KEYS due index. ARGV NX, LT or GT, time, name, and 'from now' if it is so. Threads must go on leaving a full Redis. */
  schedule: `#!lua flags=allow-oom${NOW}
return redis.call('ZADD', KEYS[1], ARGV[1], (ARGV[4] and now() or 0) + ARGV[2], ARGV[3])`,
};
