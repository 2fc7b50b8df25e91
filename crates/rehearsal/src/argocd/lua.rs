//! Health checks from `argocd-cm`, run as `util/lua` runs them.

use anyhow::{Result, anyhow};
use mlua::{HookTriggers, IntoLua, Lua, LuaOptions, StdLib, Table};
use serde_json::{Value, json};

use super::compare::group;
use super::glob;
use crate::json::{Lenient, documents};

/// Upstream stops a script after a second.
const MOST_INSTRUCTIONS: u32 = 10_000_000;
const SANDBOX: &str = "os = { time = os.time, date = os.date }; dofile = nil; loadfile = nil";

/// The verdict of the script for an object's kind, if `settings` has one.
pub(super) fn health(live: &Value, settings: &Value) -> Result<Option<Value>> {
    let key = [group(live), live.text("/kind")].join("/");
    let key = key.trim_start_matches('/');
    let listed = documents(settings.text("/resource.customizations").as_bytes())?;
    let mut listed = listed.iter().filter_map(Value::as_object).flatten();
    let own =
        settings[format!("resource.customizations.health.{}", key.replace('/', "_"))].as_str();
    let script = own.or_else(|| {
        listed.find_map(|(pattern, it)| it["health.lua"].as_str().filter(|_| glob(pattern, key)))
    });
    let verdict = script.map(|script| run(script, live)).transpose();
    verdict.map_err(|error| {
        anyhow!("failed to get resource health for {key} {}: {error}", live.name())
    })
}

fn run(script: &str, live: &Value) -> mlua::Result<Value> {
    let lua = Lua::new_with(StdLib::TABLE | StdLib::OS, LuaOptions::default())?;
    lua.set_hook(HookTriggers::new().every_nth_instruction(MOST_INSTRUCTIONS), |_, _| {
        Err(mlua::Error::runtime("context deadline exceeded"))
    })?;
    lua.load(SANDBOX).exec()?;
    lua.globals().set("obj", convert(&lua, live)?)?;
    let verdict: Table = lua.load(script).set_name("health.lua").call(())?;
    let (status, message): (String, Option<String>) =
        (verdict.get("status")?, verdict.get("message")?);
    Ok(message.map_or(json!({"status": status}), |it| json!({"status": status, "message": it})))
}

fn convert(lua: &Lua, value: &Value) -> mlua::Result<mlua::Value> {
    match value {
        Value::Null => Ok(mlua::Nil),
        Value::Bool(truth) => truth.into_lua(lua),
        Value::Number(number) => number.as_f64().into_lua(lua),
        Value::String(text) => text.as_str().into_lua(lua),
        Value::Array(items) => {
            items.iter().map(|it| convert(lua, it)).collect::<mlua::Result<Vec<_>>>()?.into_lua(lua)
        }
        Value::Object(fields) => {
            let table = lua.create_table()?;
            fields.iter().try_for_each(|(key, it)| table.set(key.as_str(), convert(lua, it)?))?;
            table.into_lua(lua)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_is_found_by_kind_or_wildcard_and_is_kept_in_bounds() {
        let live = json!({"apiVersion": "a.example/v1", "kind": "B", "spec": {"is": ["Healthy"]}});
        let own = |script: &str| {
            health(&live, &json!({"resource.customizations.health.a.example_B": script}))
        };
        let healthy = Some(json!({"status": "Healthy"}));
        assert_eq!(own("return {status = obj.spec.is[1]}").unwrap(), healthy);
        assert!(own("return {status = string.upper('x')}").is_err());
        assert!(own("return {status = os.getenv('PATH')}").is_err());
        assert!(own("while true do end").is_err());
        let listed = |pattern: &str| {
            let list = json!({pattern: {"health.lua": "return {status = 'Healthy'}"}});
            health(&live, &json!({"resource.customizations": list.to_string()})).unwrap()
        };
        assert_eq!((listed("*.example/*"), listed("other/*")), (healthy, None));
    }
}
