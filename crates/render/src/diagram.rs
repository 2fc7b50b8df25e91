//! The lab as a picture: its machines and VMs by cluster, and the networks that each is on.

mod element;
mod groups;
mod mermaid;
mod style;
mod svg;

use std::collections::BTreeMap;

pub use element::Element;
use seedbed_model::Lab;
pub use style::stylesheet;

use crate::wiring::Subnet;

/// What is drawn, apart from how.
#[derive(Debug)]
pub struct Diagram {
    name: String,
    networks: Vec<Subnet>,
    groups: Vec<Group>,
}

/// A cluster, or things of one kind.
#[derive(Debug)]
struct Group {
    /// By which a page finds it: `router`, `platform`, `harvester`, `tenant/NAME`, and so on.
    key: String,
    title: String,
    detail: String,
    members: Vec<Member>,
}

#[derive(Debug)]
struct Member {
    kind: Kind,
    name: String,
    detail: String,
    /// By the network's position.
    links: BTreeMap<usize, Link>,
}

#[derive(Debug, PartialEq, Eq)]
enum Kind {
    /// It has the machine's name, which a node's own may differ from.
    Machine(String),
    /// One of Harvester's own `vms`.
    Vm,
    /// VMs that are a cluster's nodes.
    Nodes,
    Equipment,
}

/// How something is on a network.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Link {
    Untagged,
    Tagged,
    Announces,
}

impl Diagram {
    pub fn of(lab: &Lab) -> Self {
        Self {
            name: lab.name.to_string(),
            networks: lab.networks.iter().map(|network| Subnet::of(lab, network)).collect(),
            groups: groups::of(lab),
        }
    }

    /// An SVG file that needs no other, and follows its viewer's light or dark theme.
    pub fn svg(&self) -> String {
        let style = format!(":root {{ color-scheme: light dark; }}\n{}", stylesheet());
        let root = self.elements().with("xmlns", "http://www.w3.org/2000/svg");
        root.holding([Element::new("style").saying(style)]).to_string()
    }

    /// The same picture for a page to build, without its [`stylesheet`].
    pub fn elements(&self) -> Element {
        svg::draw(self)
    }

    /// A Mermaid flowchart.
    pub fn mermaid(&self) -> String {
        mermaid::write(self)
    }
}

impl Link {
    fn words(self) -> &'static str {
        match self {
            Self::Untagged => "untagged",
            Self::Tagged => "tagged",
            Self::Announces => "announced by BGP",
        }
    }
}

fn vlan(network: &Subnet) -> String {
    network.vlan.map_or("no VLAN".to_owned(), |vlan| format!("VLAN {vlan}"))
}
