//! Writes the picture as a Mermaid flowchart. Ids are ours, so no name can be taken for a keyword.

use std::collections::HashMap;

use super::{Diagram, Group, Kind, Link, vlan};

/// By default Mermaid breaks a label's lines in mid-phrase.
const HEAD: &str = "---\nconfig: { flowchart: { wrappingWidth: 320 } }\n---\nflowchart LR";

pub(super) fn write(diagram: &Diagram) -> String {
    let mut lines = vec![HEAD.to_owned()];
    for (index, network) in diagram.networks.iter().enumerate() {
        let name = format!("{} · {}", network.name, vlan(network));
        lines.push(format!("  n{index}{{{{{}}}}}", label(&name, &network.subnet.to_string())));
    }
    for (index, group) in diagram.groups.iter().enumerate() {
        let id = format!("g{index}");
        lines.push(format!("  subgraph {id}[{}]", label(&group.title, "")));
        for (row, member) in group.members.iter().enumerate() {
            let label = label(&member.name, &member.detail);
            lines.push(match member.kind {
                Kind::Vm | Kind::Nodes => format!("    {id}m{row}([{label}])"),
                Kind::Machine(_) | Kind::Equipment => format!("    {id}m{row}[{label}]"),
            });
        }
        lines.push("  end".to_owned());
        lines.extend(edges(&id, group));
    }
    lines.join("\n") + "\n"
}

/// What all members share is one edge from their group, since Mermaid refuses more than 500.
fn edges(id: &str, group: &Group) -> Vec<String> {
    let mut sharers = HashMap::<_, usize>::new();
    for link in group.members.iter().flat_map(|member| &member.links) {
        *sharers.entry(link).or_default() += 1;
    }
    // Groups of machines stand left of the networks and the rest right, which halves the height.
    let is_left = group.members.iter().any(|member| matches!(member.kind, Kind::Machine(_)));
    let mut edges = Vec::new();
    for (row, member) in group.members.iter().enumerate() {
        for (network, link) in &member.links {
            let line = match link {
                Link::Untagged => "---",
                Link::Tagged => "-.-",
                Link::Announces => "-. BGP .->",
            };
            let edge = |from: &str| {
                if is_left {
                    format!("  {from} {line} n{network}")
                } else {
                    format!("  n{network} {line} {from}")
                }
            };
            if sharers[&(network, link)] < group.members.len() {
                edges.push(edge(&format!("{id}m{row}")));
            } else if row == 0 {
                edges.push(edge(id));
            }
        }
    }
    edges
}

fn label(name: &str, detail: &str) -> String {
    let separator = if detail.is_empty() { "" } else { "<br>" };
    format!("\"{}{separator}{}\"", escaped(name), escaped(detail))
}

/// Mermaid reads Markdown and HTML in a label, and `#95;` as a character.
fn escaped(text: &str) -> String {
    let letters = text.chars().map(|letter| match letter {
        _ if letter.is_ascii_alphanumeric() || " -./·".contains(letter) => letter.to_string(),
        _ => format!("#{};", u32::from(letter)),
    });
    letters.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_stays_text() {
        assert_eq!(label("a_\"]<b>", "`\n"), "\"a#95;#34;#93;#60;b#62;<br>#96;#10;\"");
    }
}
