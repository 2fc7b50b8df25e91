local ready = {}
for _, condition in ipairs(status.conditions or {}) do
  if condition.type == "Ready" then
    ready = condition
  end
end
-- The built-in check calls a halted VM suspended, which holds up every later wave.
local halted = obj.spec.runStrategy == "Halted" or obj.spec.runStrategy == "Manual" or obj.spec.running == false
if halted or ready.status == "True" or status.printableStatus == "Paused" then
  return { status = "Healthy", message = status.printableStatus }
end
return waiting(status.printableStatus, ready.lastTransitionTime)
