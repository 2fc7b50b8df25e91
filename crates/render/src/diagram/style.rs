//! The picture's colours, in a light and a dark theme.

/// Each network's, in turn.
pub(super) const HUES: [(&str, &str); 8] = [
    ("#0969da", "#58a6ff"),
    ("#1a7f37", "#56d364"),
    ("#8250df", "#bc8cff"),
    ("#bc4c00", "#ffa657"),
    ("#bf3989", "#ff9bce"),
    ("#0b7a85", "#39c5cf"),
    ("#8a6300", "#e3b341"),
    ("#57606a", "#adbac7"),
];
const PAPER: (&str, &str) = ("#ffffff", "#151b23");
const LINE: (&str, &str) = ("#c4ccd4", "#3d4652");

const PAINTS: [(&str, &str, (&str, &str)); 9] = [
    ("text", "fill", ("#1f2328", "#e6edf3")),
    (".quiet", "fill", ("#59636e", "#9aa5b1")),
    (".paper", "fill", PAPER),
    (".box", "fill", ("#f3f5f7", "#1d242e")),
    (".card", "fill", PAPER),
    (".card", "stroke", LINE),
    (".wire", "stroke", LINE),
    (".legend", "color", ("#59636e", "#9aa5b1")),
    (".tagged", "fill", PAPER),
];

const SHAPES: &str = "\
.diagram { font: 11px system-ui, sans-serif; }
.diagram .name { font-size: 12.5px; font-weight: 600; }
.diagram .virtual .card { stroke-dasharray: 4 3; }
.diagram .rail { stroke: currentColor; stroke-width: 3; stroke-linecap: round; opacity: 0.4; }
.diagram .rail.announced { stroke-dasharray: 1 7; }
.diagram .network .name, .diagram .untagged, .diagram .announces { fill: currentColor; }
.diagram .tagged { stroke: currentColor; stroke-width: 2.5; }
";

/// The CSS of [`Diagram::elements`](super::Diagram::elements). It follows `color-scheme`.
pub fn stylesheet() -> String {
    let paints = PAINTS.map(|(selector, property, colours)| rule(selector, property, colours));
    let hues = HUES.iter().enumerate().map(|(n, hue)| rule(&format!(".hue-{n}"), "color", *hue));
    paints.into_iter().chain(hues).collect::<String>() + SHAPES
}

/// A program that does not know `light-dark` keeps the light colour.
fn rule(selector: &str, property: &str, (light, dark): (&str, &str)) -> String {
    format!(
        ".diagram {selector} {{ {property}: {light}; {property}: light-dark({light}, {dark}); }}\n"
    )
}
