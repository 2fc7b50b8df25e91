local conditions = {}
for _, condition in ipairs(status.conditions or {}) do
  conditions[condition.type] = condition
end
for _, name in ipairs(wanted) do
  local condition = conditions[name]
  if condition == nil then
    return waiting("Not " .. name .. " yet", obj.metadata.creationTimestamp)
  elseif condition.observedGeneration and condition.observedGeneration < obj.metadata.generation then
    return waiting("The last change has not been seen yet")
  elseif condition.status ~= "True" then
    return waiting(condition.message or condition.reason, condition.lastTransitionTime)
  end
end
return { status = "Healthy" }
