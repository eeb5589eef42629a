-- Argo CD runs this with no string library.
local found = {}
local status = obj.status or {}
for _, condition in ipairs(status.conditions or {}) do
  found[condition.type] = condition
end
local ready = found.Ready or {}
local function verdict(word)
  return { status = word, message = ready.message or "" }
end
if ready.reason == "Suspended" then
  return verdict("Suspended")
end
if status.observedGeneration ~= obj.metadata.generation then
  return { status = "Progressing", message = "Trimtab has yet to act on this spec" }
end
if ready.status == "True" then
  return verdict("Healthy")
end
if ready.reason == "AwaitingApproval" or ready.reason == "AwaitingWindow" then
  return verdict("Suspended")
end
if found.Stalled ~= nil and found.Stalled.status == "True" then
  return verdict("Degraded")
end
return verdict("Progressing")
