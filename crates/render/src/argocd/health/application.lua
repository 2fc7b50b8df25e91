if (obj.metadata.annotations or {})["argocd.argoproj.io/ignore-healthcheck"] == "true" then
  return { status = "Healthy", message = "Nothing waits for it" }
end
for _, condition in ipairs(status.conditions or {}) do
  if condition.type == "ComparisonError" or condition.type == "InvalidSpecError" then
    return { status = "Degraded", message = condition.message }
  end
end
local sync, health, operation = status.sync or {}, status.health or {}, status.operationState or {}
if sync.status ~= "Synced" and sync.status ~= "OutOfSync" then
  return waiting("Not compared with git yet")
end
for index, source in ipairs(obj.spec.sources or {}) do
  local compared = ((sync.comparedTo or {}).sources or {})[index] or {}
  if compared.targetRevision ~= source.targetRevision then
    return waiting("Not compared with its new version yet")
  end
end
-- Argo CD calls an Application healthy while most of it is still missing.
for _, resource in ipairs(status.resources or {}) do
  if resource.status == "OutOfSync" and not resource.requiresPruning then
    local since = operation.phase == "Running" and operation.startedAt or nil
    return waiting(resource.kind .. " " .. resource.name .. " is not synced", since)
  end
end
if health.status == "Healthy" or health.status == "Degraded" then
  return { status = health.status }
end
return waiting(health.status, health.lastTransitionTime)
