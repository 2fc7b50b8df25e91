//! What the XRDs refuse.

use seedbed_testkit::need;
use serde_json::{Value, json};

use super::crossplane::Crossplane;
use super::{CORE, PLATFORM, homelab, only};

pub(super) fn resource(kind: &str, spec: &Value) -> Value {
    json!({
        "apiVersion": "platform.seedbed.dev/v1alpha1",
        "kind": kind,
        "metadata": { "name": "platform" },
        "spec": spec,
    })
}

pub(super) fn application() -> Value {
    let chart =
        json!({ "repository": "oci://example.com/charts", "name": "wiki", "version": "1.2.3" });
    resource(
        "Application",
        &json!({ "namespace": "wiki", "podSecurity": "baseline", "chart": chart }),
    )
}

pub(super) fn database() -> Value {
    resource("Database", &json!({ "cluster": "media", "namespace": "wiki", "instances": 3 }))
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let (crossplane, lab) = (need!(Crossplane::new()), homelab());
    let (core, platform) = (only(&lab, CORE), only(&lab, PLATFORM));
    let (application, database) = (application(), database());
    let gone = Value::Null;
    for (good, path, bad, cause) in [
        (&application, "spec.chart.version", json!(">=1.0.0"), "spec.chart.version"),
        (&application, "spec.chart.repository", json!("example.com"), "spec.chart.repository"),
        (&application, "spec.chart", gone.clone(), "required"),
        (&application, "spec.namespace", json!("My Wiki"), "spec.namespace"),
        (&application, "spec.podSecurity", json!("root"), "unsupported value"),
        (&application, "metadata.name", json!("a.b"), "the name must be"),
        (&database, "spec.instances", json!(0), "spec.instances"),
        (&database, "spec.size", json!("10GB"), "spec.size"),
        (&database, "spec.image", json!("postgres:latest"), "spec.image"),
        (&database, "metadata.name", json!("1st"), "the name must be"),
        (&core, "spec.cluster", gone.clone(), "required"),
        (&core, "spec.loadBalancer", gone.clone(), "gateway needs"),
        (&core, "spec.domain", gone.clone(), "externalDns needs domain"),
        (&core, "spec.loadBalancer.asn", json!(1_u64 << 32), "spec.loadBalancer.asn"),
        (&core, "spec.gateway.address", json!("10.0.0.256"), "ipv4"),
        (&core, "spec.externalDns.host", json!("{{ a }}"), "spec.externalDns.host"),
        (&core, "spec.charts.certmanager.version", json!("1.0.0"), "certmanager"),
        (&platform, "metadata.name", json!("second"), "there is only one"),
        (&platform, "spec", json!({ "domain": "lan" }), "at least one of"),
        (&platform, "spec.domain", json!("lab\"; true"), "spec.domain"),
        (&platform, "spec.backup.hour", json!(24), "spec.backup.hour"),
        (&platform, "spec.backup.retain", json!(0), "spec.backup.retain"),
        (&platform, "spec.backup.path", json!("volume1"), "spec.backup.path"),
    ] {
        let mut resource = good.clone();
        let (parent, key) = path.rsplit_once('.').unwrap_or(("", path));
        let parent = parent.split_terminator('.').fold(&mut resource, |value, key| &mut value[key]);
        if bad.is_null() {
            parent.as_object_mut().expect("it is a mapping").remove(key);
        } else {
            parent[key] = bad;
        }
        let refusal = crossplane.server.judge(&[resource]).expect_err(path);
        assert!(refusal.to_lowercase().contains(&cause.to_lowercase()), "{path}: {refusal}");
    }
}

#[test]
fn a_change_that_would_strand_data_is_refused() {
    let server = need!(Crossplane::new()).server;
    let mut stored = database();
    stored["metadata"]["name"] = "stored".into();
    server.store(std::slice::from_ref(&stored));
    let changed = |key: &str, value: &str| {
        let mut changed = stored.clone();
        changed["spec"][key] = value.into();
        server.judge(&[changed])
    };
    assert!(changed("size", "1Ti").is_ok());
    assert!(changed("size", "900Mi").unwrap_err().contains("a volume cannot shrink"));
    for key in ["cluster", "namespace", "name"] {
        assert!(changed(key, "other").unwrap_err().contains("cannot be changed"), "{key}");
    }
}
