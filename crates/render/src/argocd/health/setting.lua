if (obj.value or "") == "" then
  return { status = "Healthy" }
end
for _, condition in ipairs(status.conditions or {}) do
  if condition.type == "configured" and condition.status == "True" then
    return { status = "Healthy" }
  elseif condition.type == "configured" then
    return waiting(condition.message, condition.lastUpdateTime)
  end
end
-- Most settings never get the condition.
if obj.metadata.name == "storage-network" or obj.metadata.name == "backup-target" then
  return waiting("Not configured yet")
end
return { status = "Healthy" }
