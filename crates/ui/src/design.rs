//! The lab's design, from the same functions that the commands and the repository use.

use anyhow::Result;
use seedbed_check::{Impact, PartKind};
use seedbed_model::{Lab, Lock};
use seedbed_plan::Plan;
use seedbed_render::Table;
use seedbed_render::diagram::Diagram;
use seedbed_render::wiring::{AddressPlan, Sheet};
use serde_json::{Value, json};

/// A lab with errors is still drawn, but has no steps, and no saying what would stop.
pub(crate) fn of(lab: &Lab, mut lock: Lock, is_sound: bool) -> Result<Value> {
    let allocated = lock.allocate(lab);
    let (mut impacts, mut steps) = (Vec::new(), Vec::new());
    if is_sound {
        allocated?;
        impacts.extend(seedbed_check::impact(lab, None)?.iter().map(impact));
        steps.extend(
            Plan::of(lab)
                .steps()
                .iter()
                .map(|step| json!({ "id": step.action.id(), "title": step.action.title() })),
        );
    }
    let (plan, sheet) = (AddressPlan::of(lab, &lock), Sheet::of(lab));
    Ok(json!({
        "name": lab.name.as_str(),
        "diagram": Diagram::of(lab).elements(),
        "impacts": impacts,
        "plan": plan,
        "networks": table(&plan.network_table()),
        "addresses": table(&plan.address_table()),
        "ports": table(&sheet.table()),
        "notes": sheet.notes,
        "capacity": seedbed_check::capacity(lab),
        "steps": steps,
    }))
}

fn table<const COLUMNS: usize>(Table { head, rows }: &Table<COLUMNS>) -> Value {
    json!({ "head": &head[..], "rows": rows.iter().map(|row| &row[..]).collect::<Vec<_>>() })
}

/// The part and each effect get the keys of their places in the diagram.
fn impact(Impact { part, kind, roles, effects }: &Impact) -> Value {
    let effects = effects.iter().map(|effect| {
        let mut entry = json!(effect);
        entry["keys"] = keys(&effect.subject).into();
        entry
    });
    let key = if *kind == PartKind::Machine { format!("machine/{part}") } else { part.clone() };
    json!({ "key": key, "part": part, "roles": roles, "effects": effects.collect::<Vec<_>>() })
}

fn keys(subject: &str) -> Vec<String> {
    let names = subject.split('`').skip(1).step_by(2);
    match subject.split('`').next().unwrap_or_default() {
        "routing" => vec!["router".to_owned()],
        "the platform's API" | "the platform cluster" => vec!["platform".to_owned()],
        "Harvester's API" | "Harvester and its VMs" => vec!["harvester".to_owned()],
        "tenant " | "the API of " | "the nodes of " => {
            names.map(|name| format!("tenant/{name}")).collect()
        }
        "VM " => names.map(|name| format!("vm/{name}")).collect(),
        _ => Vec::new(),
    }
}
