if status.passthroughEnabled then
  return { status = "Healthy" }
end
return waiting("The host still has the device", obj.metadata.creationTimestamp)
