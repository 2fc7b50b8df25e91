-- A sync that waits keeps to its commit. Degraded makes it start again from the newest.
local function waiting(message, since)
  local overdue = since ~= nil and since < os.date("!%Y-%m-%dT%H:%M:%SZ", os.time() - 30 * 60)
  return { status = overdue and "Degraded" or "Progressing", message = message }
end
local status = obj.status or {}
