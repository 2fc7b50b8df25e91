local status = obj.status or {}
for _, condition in ipairs(status.conditions or {}) do
  if condition.type == "OperationFailed" and condition.status == "True" then
    return { status = "Degraded", message = condition.message }
  end
end
local ready = not obj.spec.enabled or status.status == "AddonDeploySuccessful"
return { status = ready and "Healthy" or "Progressing", message = status.status }
