-- Argo CD runs each health check on Lua 5.1, with the object in `obj`.
std = "lua51"
-- The other three come from the lines that the renderer puts before a check.
read_globals = { "obj", "status", "waiting", "wanted" }
files["**/waiting.lua"] = { ignore = { "211" } }
