//! Applies the lab file's `allow` list.

use std::collections::{HashMap, HashSet};

use seedbed_model::Lab;
use seedbed_source::{Diagnostic, Rule, Severity, closest};

pub(crate) const ALLOWED_ERROR: Rule = Rule {
    name: "allowed-error",
    severity: Severity::Warning,
    explanation: "`allow` names a rule whose findings are errors.

An error means that the lab will not work, so it cannot be accepted. The entry has no effect.",
    bad: "allow: [duplicate-address]",
    good: "allow: [single-control-plane]",
};

/// Drops the warnings that the lab accepts, and reports entries of `allow` that can have no effect.
///
/// `known_rules` names the rules that are not this crate's; naming those too does no harm.
pub fn allow(lab: &Lab, known_rules: &[&str], diagnostics: &mut Vec<Diagnostic>) {
    let own: HashMap<&str, Severity> =
        crate::rules().map(|rule| (rule.name, rule.severity)).collect();
    let failing: HashSet<&str> =
        diagnostics.iter().filter(|found| found.is_error()).map(|found| found.rule).collect();
    for entry in &lab.allow {
        let name = entry.as_str();
        if own.get(name) == Some(&Severity::Error) || failing.contains(name) {
            let message = format!("`{name}` is an error, and only warnings can be allowed");
            diagnostics.push(
                ALLOWED_ERROR.at(entry.span, message).note("this entry has no effect").help(
                    format!("remove it; `seedbed explain {name}` shows how to mend the fault"),
                ),
            );
        } else if !own.contains_key(name) && !known_rules.contains(&name) {
            let names = crate::rules().map(|rule| rule.name).chain(known_rules.iter().copied());
            let help = closest(name, names).map_or_else(
                || "use the name in brackets after `warning`".to_owned(),
                |meant| format!("did you mean `{meant}`?"),
            );
            let message = format!("no rule is named `{name}`");
            diagnostics.push(Diagnostic::error("unknown-name", entry.span, message).help(help));
        }
    }
    let accepted: HashSet<&str> = lab.allow.iter().map(|entry| entry.as_str()).collect();
    diagnostics.retain(|found| found.is_error() || !accepted.contains(found.rule));
    diagnostics.sort_by_key(|found| found.span);
}
