//! Lays the picture out as a patch panel: a row for each thing, a rail for each network, and a mark
//! where they meet. No two lines can be confused, and it grows only downwards with the machines.

use super::style::HUES;
use super::{Diagram, Element, Group, Kind, Link, Member, vlan};
use crate::wiring::{Routing, Subnet};

const MARGIN: usize = 12;
const HEADER: usize = 68;
const TITLE: usize = 26;
const ROW: usize = 28;
const CARD: usize = 24;
const PADDING: usize = 8;
const LEGEND: usize = 30;
/// Fonts are the viewer's, so these are the widths of a letter in a wide one.
const NAME_LETTER: usize = 8;
const DETAIL_LETTER: usize = 6;
const LONGEST_NAME: usize = 32;
const LONGEST_DETAIL: usize = 48;
const LONGEST_NETWORK: usize = 16;

/// Where the columns are.
struct Grid {
    /// The right edge of the groups' boxes.
    boxes: usize,
    rail_width: usize,
}

pub(super) fn draw(diagram: &Diagram) -> Element {
    let grid = Grid::of(diagram);
    let mut bottom = HEADER;
    let mut groups = Vec::new();
    for group in &diagram.groups {
        groups.push(grid.group(group, bottom));
        bottom += box_height(group) + PADDING;
    }
    let width = (grid.boxes + grid.rail_width * diagram.networks.len() + 2 * MARGIN).max(520);
    let height = bottom + LEGEND;
    let networks = diagram.networks.iter().enumerate();
    Element::new("svg")
        .with("class", "diagram")
        .with("role", "img")
        .with("viewBox", format!("0 0 {width} {height}"))
        .with("width", width)
        .with("height", height)
        .holding([
            Element::new("title").saying(format!("The machines and networks of {}", diagram.name)),
            rectangle("paper", 0, 0, width, height),
            text("name", MARGIN + PADDING, 24, &diagram.name, LONGEST_NAME),
        ])
        .holding(networks.map(|(index, network)| grid.network(index, network, bottom - PADDING)))
        .holding(groups)
        .holding([legend(bottom + 10)])
}

impl Grid {
    fn of(diagram: &Diagram) -> Self {
        let letters = |text: &str, most: usize| text.chars().count().min(most);
        let lines = diagram.groups.iter().flat_map(|group| {
            let members = group.members.iter().map(|member| (&member.name, &member.detail));
            members.chain([(&group.title, &group.detail)])
        });
        let lines = lines.map(|(name, detail)| {
            letters(name, LONGEST_NAME) * NAME_LETTER
                + letters(detail, LONGEST_DETAIL) * DETAIL_LETTER
        });
        let heads = diagram.networks.iter().map(|network| {
            let subnet = network.subnet.to_string().len() * (DETAIL_LETTER + 1);
            subnet.max(letters(&network.name, LONGEST_NETWORK) * NAME_LETTER + PADDING)
        });
        let widest = lines.fold(letters(&diagram.name, LONGEST_NAME) * NAME_LETTER, usize::max);
        Self { boxes: MARGIN + widest + 7 * PADDING, rail_width: heads.max().unwrap_or(0) }
    }

    fn rail(&self, network: usize) -> usize {
        self.boxes + MARGIN + self.rail_width * network + self.rail_width / 2
    }

    fn network(&self, index: usize, network: &Subnet, bottom: usize) -> Element {
        let x = self.rail(index);
        let class = if network.routing == Routing::Announced { "rail announced" } else { "rail" };
        let head = [
            text("name", x, 24, &network.name, LONGEST_NETWORK),
            text("quiet", x, 40, &vlan(network), LONGEST_DETAIL),
            text("quiet", x, 54, &network.subnet.to_string(), LONGEST_DETAIL),
        ];
        Element::new("g")
            .with("class", format!("network {}", hue(index)))
            .with("text-anchor", "middle")
            .holding([Element::new("title").saying(&network.name)])
            .holding(head)
            .holding([path(class, format!("M{x} {HEADER}V{bottom}"))])
    }

    fn group(&self, group: &Group, top: usize) -> Element {
        let members = group.members.iter().enumerate();
        Element::new("g")
            .with("data-key", &group.key)
            .holding([rectangle("box", MARGIN, top, self.boxes - MARGIN, box_height(group))])
            .holding(self.line(&group.title, &group.detail, top + 17, PADDING))
            .holding(members.map(|(row, member)| self.member(member, top + TITLE + row * ROW)))
    }

    fn member(&self, member: &Member, top: usize) -> Element {
        let (right, middle) = (self.boxes - PADDING, top + CARD / 2);
        let row = match &member.kind {
            Kind::Machine(machine) => {
                Element::new("g").with("data-key", format!("machine/{machine}"))
            }
            Kind::Vm => Element::new("g").with("data-key", format!("vm/{}", member.name)),
            Kind::Nodes | Kind::Equipment => Element::new("g"),
        };
        let is_virtual = matches!(member.kind, Kind::Vm | Kind::Nodes);
        let last = member.links.keys().next_back();
        let wire = last.map(|&last| path("wire", format!("M{right} {middle}H{}", self.rail(last))));
        let marks = member
            .links
            .iter()
            .map(|(&network, &link)| mark(link, &hue(network), self.rail(network), middle));
        row.with("class", if is_virtual { "member virtual" } else { "member" })
            .holding([
                Element::new("title").saying(format!("{}: {}", member.name, member.detail)),
                rectangle("card", MARGIN + PADDING, top, right - MARGIN - PADDING, CARD),
            ])
            .holding(self.line(&member.name, &member.detail, middle + 4, 2 * PADDING))
            .holding(wire)
            .holding(marks)
    }

    fn line(&self, name: &str, detail: &str, y: usize, inset: usize) -> [Element; 2] {
        [
            text("name", MARGIN + inset, y, name, LONGEST_NAME),
            text("quiet", self.boxes - inset, y, detail, LONGEST_DETAIL).with("text-anchor", "end"),
        ]
    }
}

fn box_height(group: &Group) -> usize {
    TITLE + ROW * group.members.len() + 4
}

fn legend(y: usize) -> Element {
    let label = |x: usize, words| text("quiet", x + 12, y + 4, words, LONGEST_DETAIL);
    let links = [(Link::Untagged, 28), (Link::Tagged, 120), (Link::Announces, 198)];
    Element::new("g")
        .with("class", "legend virtual")
        .holding(
            links.into_iter().flat_map(|(link, x)| [mark(link, "", x, y), label(x, link.words())]),
        )
        .holding([rectangle("card", 336, y - 7, 26, 14), label(358, "virtual")])
}

fn mark(link: Link, hue: &str, x: usize, y: usize) -> Element {
    let circle = |class, radius| {
        let circle = Element::new("circle").with("class", format!("{class} {hue}"));
        circle.with("cx", x).with("cy", y).with("r", radius)
    };
    match link {
        Link::Untagged => circle("untagged", 6),
        Link::Tagged => circle("tagged", 5),
        Link::Announces => {
            path(&format!("announces {hue}"), format!("M{x} {y}m0 -7l7 7l-7 7l-7 -7z"))
        }
    }
}

fn hue(network: usize) -> String {
    format!("hue-{}", network % HUES.len())
}

fn path(class: &str, commands: String) -> Element {
    Element::new("path").with("class", class).with("d", commands)
}

fn rectangle(class: &str, x: usize, y: usize, width: usize, height: usize) -> Element {
    let corner = Element::new("rect").with("class", class).with("x", x).with("y", y);
    corner.with("width", width).with("height", height).with("rx", 6)
}

/// Long names tend to differ at their ends, so the middle is what goes.
fn text(class: &str, x: usize, y: usize, words: &str, most: usize) -> Element {
    let mut letters: Vec<_> = words.chars().collect();
    if letters.len() > most {
        letters.splice(most / 2..=letters.len() - most / 2, ['…']);
    }
    let element = Element::new("text").with("class", class).with("x", x).with("y", y);
    element.saying(String::from_iter(letters))
}
