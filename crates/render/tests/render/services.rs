//! The platform's services and the way in.

mod compositions;
mod crossplane;
mod definitions;
mod labs;
mod scripts;
mod values;

use serde_json::Value;

use crate::support::{Rendered, edited, example};

const SERVICES: &str = "  services: [tinkerbell, istio, zitadel, openbao, observability]\n";
const LOAD_BALANCER: &str = "  loadBalancer: { network: vips, asn: 65001 }\n";
const EXTERNAL_DNS: &str = "  externalDns: { rfc2136: 10.10.20.2 }\n";
const BACKUP: &str = "backup:\n  nfs: 10.10.20.2:/volume1/lab\n";
const CORE: &str = "clusters/platform/core.yaml";
const PLATFORM: &str = "clusters/platform/platform.yaml";

fn homelab() -> Rendered {
    Rendered::built(&example("homelab"))
}

/// The homelab with these lines under `platform.charts`.
fn with_charts(lines: &[&str]) -> String {
    let charts = format!("{SERVICES}  charts:\n    {}\n", lines.join("\n    "));
    edited("homelab", &[(SERVICES, &charts)])
}

fn only(rendered: &Rendered, path: &str) -> Value {
    let [document] = rendered.documents(path).try_into().expect("the file holds one document");
    document
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}
