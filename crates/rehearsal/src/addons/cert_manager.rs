//! cert-manager 1.21 with self-signed and CA issuers. Its certificates are real.

use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::{SignedDuration, Timestamp};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, IsCa, Issuer, KeyPair,
};
use serde_json::{Value, json};

use super::{Pod, condition};
use crate::json::Lenient;
use crate::kubernetes::{SECRETS, View, path_in};

const CERTIFICATES: &str = "/apis/cert-manager.io/v1/certificates";
const ISSUERS: &str = "/apis/cert-manager.io/v1/issuers";
const CLUSTER_ISSUERS: &str = "/apis/cert-manager.io/v1/clusterissuers";
/// On a Secret: what its certificate was made from, and until when.
const ISSUED: &str = "placeholder.invalid/issued";

pub(super) async fn run(pod: Pod) -> Result<()> {
    let verify = async |collection| {
        pod.each(collection, async |view: &View, issuer: &Value, (): &mut ()| {
            let outcome = authority(&pod, view, issuer).await;
            report(&pod, collection, issuer, outcome.map(|_| json!({}))).await
        })
        .await
    };
    let certify = pod.each(CERTIFICATES, async |view: &View, certificate: &Value, (): &mut ()| {
        report(&pod, CERTIFICATES, certificate, issue(&pod, view, certificate).await).await
    });
    tokio::try_join!(verify(ISSUERS), verify(CLUSTER_ISSUERS), certify).map(drop)
}

async fn report(pod: &Pod, collection: &str, object: &Value, outcome: Result<Value>) -> Result<()> {
    let (mut status, ready) = match &outcome {
        Ok(status) => (status.clone(), condition(object, "Ready", true, "Ready", "")),
        Err(cause) => {
            (json!({}), condition(object, "Ready", false, "Failed", &format!("{cause:#}")))
        }
    };
    status["conditions"] = json!([ready]);
    pod.set_status(collection, object, status).await.and(outcome.map(drop))
}

/// The Secret that an issuer signs with, or null if it is self-signed.
async fn authority(pod: &Pod, view: &View, issuer: &Value) -> Result<Value> {
    if issuer.at("/spec/selfSigned").is_object() {
        return Ok(Value::Null);
    }
    let name = issuer.text("/spec/ca/secretName");
    ensure!(!name.is_empty(), "only self-signed and CA issuers are played");
    // A ClusterIssuer's Secrets are beside cert-manager itself.
    let namespace = issuer.at("/metadata/namespace").as_str().unwrap_or(pod.workload.namespace());
    let secret = view.get(SECRETS, namespace, name).await?;
    Ok(Value::clone(&*secret.with_context(|| {
        format!("Error getting keypair for CA issuer: secrets {name:?} not found")
    })?))
}

/// Returns the Certificate's status.
async fn issue(pod: &Pod, view: &View, certificate: &Value) -> Result<Value> {
    let (spec, namespace) = (&certificate["spec"], certificate.namespace());
    let path = path_in(SECRETS, namespace, spec.text("/secretName"));
    let former = view.surely_at(&path).await?.unwrap_or_default();
    let record: Value = serde_json::from_str(former.annotation(ISSUED)).unwrap_or_default();
    if record["spec"] == *spec {
        return Ok(record["status"].clone());
    }
    let name = spec.text("/issuerRef/name");
    let issuer = match spec.text("/issuerRef/kind") {
        "" | "Issuer" => view.get(ISSUERS, namespace, name).await?,
        "ClusterIssuer" => view.get(CLUSTER_ISSUERS, "", name).await?,
        other => bail!("an issuer of the kind {other} is not played"),
    };
    let signer =
        authority(pod, view, &*issuer.with_context(|| format!("issuer {name:?} not found"))?)
            .await?;

    let life: SignedDuration = spec["duration"].as_str().unwrap_or("2160h").parse()?;
    let early = spec["renewBefore"].as_str().map(str::parse).transpose()?.unwrap_or(life / 3);
    let now = Timestamp::from_second(Timestamp::now().as_second())?;
    let end = now.checked_add(life)?;
    let mut params =
        CertificateParams::new(spec.texts("/dnsNames").map(String::from).collect::<Vec<_>>())?;
    params.distinguished_name = DistinguishedName::new();
    params
        .distinguished_name
        .push(DnType::CommonName, spec["commonName"].as_str().unwrap_or(certificate.name()));
    (params.not_before, params.not_after) =
        (SystemTime::from(now).into(), SystemTime::from(end).into());
    if spec["isCA"] == true {
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    }
    let key = KeyPair::generate()?;
    let (own, root) = if signer.is_null() {
        let own = params.self_signed(&key)?.pem();
        (own.clone(), own)
    } else {
        let (parent, parent_key) =
            (signer.decoded("/data/tls.crt"), signer.decoded("/data/tls.key"));
        let issuer = Issuer::from_ca_cert_pem(&parent, KeyPair::from_pem(&parent_key)?)?;
        (params.signed_by(&key, &issuer)?.pem(), parent)
    };
    let status = json!({"notBefore": now, "notAfter": end, "renewalTime": end.checked_sub(early)?});
    let data = [("tls.crt", own), ("tls.key", key.serialize_pem()), ("ca.crt", root)];
    let secret = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": spec["secretName"], "annotations": {ISSUED: json!({"spec": spec, "status": status}).to_string()}},
        "type": "kubernetes.io/tls",
        "data": data.into_iter().map(|(key, pem)| (key, BASE64_STANDARD.encode(pem))).collect::<Value>(),
    });
    pod.api.apply(&path, &secret, "cert-manager", false).await?;
    Ok(status)
}
